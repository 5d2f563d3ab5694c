package prom

import (
	"encoding/binary"
	"unsafe"
)

// growSymbols doubles the capacity for symbols.
func (d *decoder) growSymbols() error {
	capacity := max(256, 2*len(d.symbols))
	if err := d.account.Charge(capacity * int(unsafe.Sizeof(symbol{}))); err != nil {
		return err
	}
	d.symbols = append(make([]symbol, 0, capacity), d.symbols...)
	return nil
}

// growKeys moves a key that is begun to a new buffer, with capacity for a text. The keys before it stay
// where they are: the sink has borrowed them, so a copy would hold them twice.
func (d *decoder) growKeys(begun []byte, textBytes int) ([]byte, error) {
	const usualChunk = maxPooledBytes / 2
	d.keyBytes += len(d.keys)
	needed := len(begun) + textBytes + binary.MaxVarintLen32
	if d.keyBytes+needed > maxExpandedBytes {
		return nil, errExpandsTooFar
	}
	capacity := max(2*needed, min(4*cap(d.keys), usualChunk))
	if err := d.account.Charge(capacity); err != nil {
		return nil, err
	}
	d.keys = make([]byte, 0, capacity)
	return append(d.keys, begun...), nil
}
