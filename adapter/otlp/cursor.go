package otlp

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/internal/wire"
)

// errUnusual reports what only the decoder and the translator may judge.
var errUnusual = errors.New("the request is not of the usual form")

// cursor steps through the fields of a message.
type cursor struct {
	wire.Field
	// raw is the whole field, with its tag.
	raw  []byte
	rest []byte
	// err is set if the fields ended early.
	err error
}

func (c *cursor) next() bool {
	message := c.rest
	if len(message) == 0 {
		return false
	}
	size := c.readShort(message)
	if size == 0 {
		rest, err := wire.Shape{}.Next(message, &c.Field)
		if err != nil || c.Kind == wire.Other {
			c.err = errUnusual
			return false
		}
		size = len(message) - len(rest)
	}
	c.raw = message[:size]
	c.rest = message[size:]
	return true
}

// readShort is the quick way to read nearly every field. It returns the field's size, or 0.
func (c *cursor) readShort(message []byte) int {
	tag := message[0]
	if tag >= 0x80 || tag>>3 == 0 {
		return 0
	}
	c.Number = protowire.Number(tag >> 3)
	switch protowire.Type(tag & 7) {
	case protowire.Fixed64Type:
		if len(message) < 9 {
			return 0
		}
		c.Kind = wire.Fixed64
		c.Value = binary.LittleEndian.Uint64(message[1:])
		return 9
	case protowire.BytesType:
		content, rest, _ := wire.Cut(message, tag)
		c.Kind = wire.Bytes
		c.Bytes = content
		return len(message) - len(rest)
	default:
		return 0
	}
}

// is reports the field's number and kind.
func (c *cursor) is(number protowire.Number, kind wire.Kind) bool {
	return c.Number == number && c.Kind == kind
}
