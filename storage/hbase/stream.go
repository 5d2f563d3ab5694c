package hbase

import (
	"io"
	"net"

	"github.com/promtsd/promtsd/storage/hbase/kerberos"
)

// stream carries a connection's frames, plainly or under Kerberos's protection.
type stream interface {
	io.ReadCloser
	// WriteParts sends the parts of one frame together.
	WriteParts(parts ...[]byte) error
	// OnProgress has the stream call progress when bytes arrive that Read cannot
	// return yet. It must come before the first Read.
	OnProgress(progress func())
}

var _ stream = (*kerberos.Conn)(nil)

// streamOf returns the stream of a socket. A login that agrees on no protection leaves it plain.
func streamOf(socket net.Conn) stream {
	if protected, ok := socket.(stream); ok {
		return protected
	}
	return plainStream{socket}
}

type plainStream struct{ net.Conn }

func (s plainStream) WriteParts(parts ...[]byte) error {
	buffers := net.Buffers(parts)
	_, err := buffers.WriteTo(s.Conn)
	return err
}

// OnProgress does nothing, since Read returns bytes as they arrive.
func (plainStream) OnProgress(func()) {}
