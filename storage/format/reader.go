package format

import "encoding/binary"

// reader consumes stored bytes. Past their end it yields zeros and remembers
// the fault, so that a decoder checks once.
type reader struct {
	rest   []byte
	failed bool
}

func (in *reader) fail() {
	in.rest = nil
	in.failed = true
}

func (in *reader) bytes(n uint64) []byte {
	if n > uint64(len(in.rest)) {
		in.fail()
		return nil
	}
	b := in.rest[:n]
	in.rest = in.rest[n:]
	return b
}

func (in *reader) byte() byte {
	if b := in.bytes(1); len(b) > 0 {
		return b[0]
	}
	return 0
}

func (in *reader) uvarint() uint64 {
	n, size := binary.Uvarint(in.rest)
	if size <= 0 {
		in.fail()
		return 0
	}
	in.rest = in.rest[size:]
	return n
}

func (in *reader) varint() int64 {
	n := in.uvarint()
	return int64(n>>1) ^ -int64(n&1)
}

// finish returns damage unless the bytes were consumed exactly.
func (in *reader) finish(damage error) error {
	if in.failed || len(in.rest) > 0 {
		return damage
	}
	return nil
}
