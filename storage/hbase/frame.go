package hbase

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// A frame is its length in four bytes, a header and a message that each follow
// their own length, and then a block of cells.

// maxFrameBytes is above the largest row that HBase serves by default.
const maxFrameBytes = 3 << 29

var errBadFrame = errors.New("the server sent something other than HBase's protocol")

// requestFrame returns all of a call's frame but its cells.
func requestFrame(id uint32, c *call) []byte {
	header := &pb.RequestHeader{CallId: &id, MethodName: &c.method, RequestParam: new(true)}
	if len(c.cells) > 0 {
		header.CellBlockMeta = &pb.CellBlockMeta{Length: new(uint32(len(c.cells)))}
	}
	if c.urgent {
		const highPriority = 200
		header.Priority = new(uint32(highPriority))
	}
	frame := protowire.AppendBytes(make([]byte, 4, 64+len(c.request)), encode(header))
	frame = protowire.AppendBytes(frame, c.request)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4+len(c.cells)))
	return frame
}

// response is a frame from a server.
type response struct {
	id             uint32
	message, cells []byte
	// err is the server's exception, if it sent one.
	err error
}

// readResponse tells progress each time that bytes arrive.
func readResponse(from io.Reader, progress func()) (response, error) {
	var length [4]byte
	if _, err := io.ReadFull(from, length[:]); err != nil {
		return response{}, err
	}
	size := binary.BigEndian.Uint32(length[:])
	if size > maxFrameBytes {
		return response{}, errBadFrame
	}
	frame := make([]byte, size)
	for read := 0; read < len(frame); {
		n, err := io.ReadAtLeast(from, frame[read:], 1)
		if err != nil {
			return response{}, fmt.Errorf("a reply broke off: %w", err)
		}
		read += n
		progress()
	}
	return parseResponse(frame)
}

func parseResponse(frame []byte) (response, error) {
	var header pb.ResponseHeader
	encoded, size := protowire.ConsumeBytes(frame)
	if size < 0 || proto.Unmarshal(encoded, &header) != nil || header.CallId == nil {
		return response{}, errBadFrame
	}
	r, rest := response{id: header.GetCallId()}, frame[size:]
	if e := header.Exception; e != nil {
		r.err = newException(e.GetExceptionClassName(), e.GetStackTrace())
		return r, nil
	}
	if len(rest) == 0 {
		return r, nil
	}
	r.message, size = protowire.ConsumeBytes(rest)
	if size < 0 || len(rest)-size != int(header.GetCellBlockMeta().GetLength()) {
		return response{}, errBadFrame
	}
	r.cells = rest[size:]
	return r, nil
}
