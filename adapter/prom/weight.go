package prom

import (
	"bytes"
	"encoding/binary"
	"unsafe"
)

// otlpWeight estimates the bytes that a body takes once it is decoded and translated.
// It is 0 for one that the decoder refuses before it allocates.
func otlpWeight(body []byte, isJSON bool) int {
	const messageBytes, bodyCopies = 160, 3
	messages := 0
	if isJSON {
		messages = bytes.Count(body, []byte("{"))
	} else if err := otlpRequest.measure(body, 0, &messages); err != nil {
		return 0
	}
	if messages > maxOTLPMessages {
		return 0
	}
	return messageBytes*messages + bodyCopies*len(body)
}

// growSymbols doubles the room for symbols.
func (d *decoder) growSymbols() error {
	room := max(256, 2*len(d.symbols))
	if err := d.account.Charge(room * int(unsafe.Sizeof(symbol{}))); err != nil {
		return err
	}
	d.symbols = append(make([]symbol, 0, room), d.symbols...)
	return nil
}

// growKeys moves a key that is begun to a new buffer, with room for a text. The keys before it stay
// where they are: the sink has borrowed them, so a copy would hold them twice.
func (d *decoder) growKeys(begun []byte, textBytes int) ([]byte, error) {
	const usualChunk = maxPooledBytes / 2
	d.keyBytes += len(d.keys)
	needed := len(begun) + textBytes + binary.MaxVarintLen32
	if d.keyBytes+needed > maxExpandedBytes {
		return nil, errExpandsTooFar
	}
	room := max(2*needed, min(4*cap(d.keys), usualChunk))
	if err := d.account.Charge(room); err != nil {
		return nil, err
	}
	d.keys = make([]byte, 0, room)
	return append(d.keys, begun...), nil
}
