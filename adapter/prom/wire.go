package prom

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// A shape lists the wire types of a message's fields, from field 1 on: b for
// bytes, v for a varint, d for a double, and a dot for any.
type shape string

// field is one field of a protobuf message. Its bytes are borrowed.
type field struct {
	number protowire.Number
	kind   byte // as in a shape
	value  uint64
	bytes  []byte
}

var errTruncated = errors.New("a field is cut short or corrupt")

// next reads the first field of message into f and returns what follows it.
func (s shape) next(message []byte, f *field) ([]byte, error) {
	number, wireType, n := protowire.ConsumeTag(message)
	if n < 0 {
		return nil, errTruncated
	}
	message, f.number = message[n:], number
	switch wireType {
	case protowire.BytesType:
		f.kind = 'b'
		f.bytes, n = protowire.ConsumeBytes(message)
	case protowire.VarintType:
		f.kind = 'v'
		f.value, n = protowire.ConsumeVarint(message)
	case protowire.Fixed64Type:
		f.kind = 'd'
		f.value, n = protowire.ConsumeFixed64(message)
	default:
		f.kind = '?'
		n = protowire.ConsumeFieldValue(number, wireType, message)
	}
	if n < 0 {
		return nil, errTruncated
	}
	if int(number) <= len(s) && s[number-1] != '.' && s[number-1] != f.kind {
		return nil, fmt.Errorf("field %d has the wrong wire type, %d", number, wireType)
	}
	return message[n:], nil
}

// each calls visit with every field of message.
func (s shape) each(message []byte, visit func(f field) error) error {
	var f field
	for len(message) > 0 {
		var err error
		if message, err = s.next(message, &f); err != nil {
			return err
		}
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}

// bytesTag is the one-byte tag of a length-delimited field below 16.
func bytesTag(number byte) byte { return number<<3 | byte(protowire.BytesType) }

// cutField is the quick way past the field that senders nearly always put next:
// the one with this tag, under 16 KiB long. On anything else it reports false.
func cutField(message []byte, tag byte) (content, rest []byte, ok bool) {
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

// appendField appends a length-delimited field below 16.
func appendField(dst []byte, number byte, content []byte) []byte {
	return protowire.AppendBytes(append(dst, bytesTag(number)), content)
}
