// Package wire reads and writes protobuf Fields in place, for the messages that
// come by the million. It has no state.
package wire

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Shape lists the wire types of a message's fields, from field 1 on: b for
// bytes, v for a varint, d for a double, and a dot for any.
type Shape string

// Field is one field of a protobuf message. Its bytes are borrowed.
type Field struct {
	Number protowire.Number
	Kind   byte // as in a Shape
	Value  uint64
	Bytes  []byte
}

// ErrTruncated reports bytes that are no field.
var ErrTruncated = errors.New("a field is cut short or corrupt")

// Next reads the first field of message into f and returns what follows it.
func (s Shape) Next(message []byte, f *Field) ([]byte, error) {
	number, wireType, n := protowire.ConsumeTag(message)
	if n < 0 {
		return nil, ErrTruncated
	}
	message, f.Number = message[n:], number
	switch wireType {
	case protowire.BytesType:
		f.Kind = 'b'
		f.Bytes, n = protowire.ConsumeBytes(message)
	case protowire.VarintType:
		f.Kind = 'v'
		f.Value, n = protowire.ConsumeVarint(message)
	case protowire.Fixed64Type:
		f.Kind = 'd'
		f.Value, n = protowire.ConsumeFixed64(message)
	default:
		f.Kind = '?'
		n = protowire.ConsumeFieldValue(number, wireType, message)
	}
	if n < 0 {
		return nil, ErrTruncated
	}
	if int(number) <= len(s) && s[number-1] != '.' && s[number-1] != f.Kind {
		return nil, fmt.Errorf("field %d has the wrong wire type, %d", number, wireType)
	}
	return message[n:], nil
}

// Each calls visit with every field of message.
func (s Shape) Each(message []byte, visit func(f Field) error) error {
	var f Field
	for len(message) > 0 {
		var err error
		if message, err = s.Next(message, &f); err != nil {
			return err
		}
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}

// BytesTag is the one-byte tag of a length-delimited field below 16.
func BytesTag(number byte) byte { return number<<3 | byte(protowire.BytesType) }

// VarintTag is the one-byte tag of a varint field below 16.
func VarintTag(number byte) byte { return number<<3 | byte(protowire.VarintType) }

// Cut is the quick way past the field that senders nearly always put next:
// the one with this tag, under 16 KiB long. On anything else it reports false.
func Cut(message []byte, tag byte) (content, rest []byte, ok bool) {
	if len(message) < 3 || message[0] != tag {
		return nil, message, false
	}
	start, size := 2, int(message[1])
	if size >= 0x80 {
		start, size = 3, size&0x7f|int(message[2])<<7
	}
	if size >= 1<<14 || start+size > len(message) {
		return nil, message, false
	}
	return message[start : start+size], message[start+size:], true
}

// Append appends a length-delimited field below 16.
func Append(dst []byte, number byte, content []byte) []byte {
	return protowire.AppendBytes(append(dst, BytesTag(number)), content)
}
