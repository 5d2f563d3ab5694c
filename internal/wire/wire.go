// Package wire reads and writes protobuf fields in place, for the messages that
// come by the million. It has no state.
package wire

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// Kind is the wire type of a field.
type Kind uint8

// The kinds of field.
const (
	// Any stands in a Shape for a field that is not checked. No Field has it.
	Any Kind = iota
	// Bytes is a string, a message or a packed list.
	Bytes
	Varint
	// Fixed64 is eight bytes, such as a double.
	Fixed64
	// Other is four bytes or a group. A Field holds no value for it.
	Other
)

// A Shape gives the kinds of a message's fields by their numbers, as in
// Shape{1: Fixed64, 2: Varint}. A field that it leaves out may be of any kind.
type Shape []Kind

func (s Shape) allows(f *Field) bool {
	if int(f.Number) >= len(s) {
		return true
	}
	return s[f.Number] == Any || s[f.Number] == f.Kind
}

// Field is one field of a protobuf message. Its bytes are borrowed.
type Field struct {
	Number protowire.Number
	Kind   Kind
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
	message = message[n:]
	f.Number = number
	switch wireType {
	case protowire.BytesType:
		f.Kind = Bytes
		f.Bytes, n = protowire.ConsumeBytes(message)
	case protowire.VarintType:
		f.Kind = Varint
		f.Value, n = protowire.ConsumeVarint(message)
	case protowire.Fixed64Type:
		f.Kind = Fixed64
		f.Value, n = protowire.ConsumeFixed64(message)
	default:
		f.Kind = Other
		n = protowire.ConsumeFieldValue(number, wireType, message)
	}
	if n < 0 {
		return nil, ErrTruncated
	}
	if !s.allows(f) {
		return nil, fmt.Errorf("field %d has the wrong wire type, %d", number, wireType)
	}
	return message[n:], nil
}

// Each calls visit with every field of message.
func (s Shape) Each(message []byte, visit func(f Field) error) error {
	var f Field
	for len(message) > 0 {
		var err error
		message, err = s.Next(message, &f)
		if err != nil {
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

// Fixed64Tag is the one-byte tag of an eight-byte field below 16.
func Fixed64Tag(number byte) byte { return number<<3 | byte(protowire.Fixed64Type) }

// Cut is the quick way past the field that senders nearly always put next:
// the one with this tag, under 16 KiB long. On anything else it reports false.
func Cut(message []byte, tag byte) (content, rest []byte, ok bool) {
	if len(message) < 3 || message[0] != tag {
		return nil, message, false
	}
	start := 2
	size := int(message[1])
	if size >= 0x80 {
		start = 3
		size = size&0x7f | int(message[2])<<7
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
