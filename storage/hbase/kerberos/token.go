package kerberos

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"
)

// A wrap token (RFC 4121) begins with its ID, flags, a filler, a count of extra bytes,
// a rotation and a sequence number. A signed one goes on with the data and a checksum.
// A sealed one encrypts a random block, the data and a copy of the header, and ends with a MAC.
const (
	headerSize = 16
	tokenID    = "\x05\x04"
	filler     = 0xff

	flagFromServer = 1
	flagSealed     = 2
	flagSubkey     = 4
)

var (
	errBadToken   = errors.New("the server sent a malformed Kerberos token")
	errAltered    = errors.New("a Kerberos token from the server was altered on its way")
	errOutOfOrder = errors.New("a Kerberos token from the server was lost or repeated on its way")
	errWrongGuard = errors.New("the server's reply lacks the protection that was agreed")
)

// direction is the stream of tokens that one side sends.
type direction struct {
	*keys
	flags    byte
	sequence uint64
}

// header returns the next header as checksums cover it, with both counts at zero.
func (d *direction) header(sealed bool) [headerSize]byte {
	header := [headerSize]byte{tokenID[0], tokenID[1], d.flags, filler}
	if sealed {
		header[2] |= flagSealed
	}
	binary.BigEndian.PutUint64(header[8:], d.sequence)
	return header
}

// wrap appends one token that holds all the parts.
func (d *direction) wrap(to []byte, sealed bool, parts ...[]byte) []byte {
	size := 2*headerSize + blockSize + d.macSize
	for _, part := range parts {
		size += len(part)
	}
	header := d.header(sealed)
	d.sequence++
	to = append(slices.Grow(to, size), header[:]...)
	body := len(to)
	if sealed {
		to = append(to, zeroBlock[:]...)
		_, _ = rand.Read(to[body:]) // It never fails.
	}
	for _, part := range parts {
		to = append(to, part...)
	}
	if sealed {
		to = append(to, header[:]...)
		return append(to, d.seal(to[body:])...)
	}
	mac := d.mac(d.checksum, to[body:], to[body-headerSize:body])
	binary.BigEndian.PutUint16(to[body-headerSize+4:], uint16(len(mac)))
	return append(to, mac...)
}

// unwrap checks the next token and returns its data. It works in place.
func (d *direction) unwrap(token []byte, sealed bool) ([]byte, error) {
	if len(token) < headerSize+d.macSize || string(token[:2]) != tokenID || token[3] != filler {
		return nil, errBadToken
	}
	header, body := token[:headerSize], token[headerSize:]
	if header[2] != d.header(sealed)[2] {
		return nil, errWrongGuard
	}
	extra := int(binary.BigEndian.Uint16(header[4:]))
	rotateLeft(body, int(binary.BigEndian.Uint16(header[6:]))%len(body))
	clear(header[6:8])
	data, mac := body[:len(body)-d.macSize], body[len(body)-d.macSize:]

	if sealed {
		if len(data) < blockSize+extra+headerSize {
			return nil, errBadToken
		}
		genuine := d.open(data, mac)
		if !genuine || !bytes.HasSuffix(data, header) {
			return nil, errAltered
		}
		data = data[blockSize : len(data)-extra-headerSize]
	} else {
		clear(header[4:6])
		if extra != d.macSize || !hmac.Equal(mac, d.mac(d.checksum, data, header)) {
			return nil, errAltered
		}
	}
	// Java counts in 32 bits.
	if binary.BigEndian.Uint32(header[12:]) != uint32(d.sequence) {
		return nil, errOutOfOrder
	}
	d.sequence++
	return data, nil
}

func rotateLeft(text []byte, by int) {
	if by == 0 {
		return
	}
	front := bytes.Clone(text[:by])
	moved := copy(text, text[by:])
	copy(text[moved:], front)
}
