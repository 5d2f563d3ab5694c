package transfer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/golang/snappy"
)

// The reply to a read is frames: a kind, the length of the content in four bytes,
// and the content.
const (
	// batchFrame holds a batch, packed by snappy.
	batchFrame = 'B'
	// warningFrame names damaged data that is left out.
	warningFrame = 'W'
	// aliveFrame is empty, and keeps the client from taking a long scan for a dead server.
	aliveFrame = 'A'
	// endFrame is the last. It is empty, or says why the reply is incomplete. Without
	// it, a reply that a proxy has cut off would look whole.
	endFrame = 'E'

	frameHeaderBytes = 5
	aliveInterval    = time.Second
)

// frameWriter writes the reply to a read.
type frameWriter struct {
	w http.ResponseWriter
	// started says that the status has gone out.
	started  bool
	lastSent time.Time
	packed   []byte
}

func (f *frameWriter) write(kind byte, content []byte) error {
	if !f.started {
		f.w.Header().Set("Content-Type", "application/octet-stream")
		f.started = true
	}
	f.lastSent = time.Now()
	header := binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(content)))
	if _, err := f.w.Write(header); err != nil {
		return err
	}
	_, err := f.w.Write(content)
	return err
}

func (f *frameWriter) batch(encoded []byte) error {
	f.packed = snappy.Encode(f.packed[:cap(f.packed)], encoded)
	return f.write(batchFrame, f.packed)
}

func (f *frameWriter) warn(warning string) error { return f.write(warningFrame, []byte(warning)) }

func (f *frameWriter) keepAlive() error {
	if time.Since(f.lastSent) < aliveInterval {
		return nil
	}
	if err := f.write(aliveFrame, nil); err != nil {
		return err
	}
	return http.NewResponseController(f.w).Flush()
}

func (f *frameWriter) end(failure error) error {
	if failure != nil {
		return f.write(endFrame, []byte("the server failed: "+failure.Error()))
	}
	return f.write(endFrame, nil)
}

// ReadStream reads the reply to a read, and returns nil only if it is whole. visit
// gets each batch, which is reused, and the body that writes it to a target, which is not.
func ReadStream(reply io.Reader, visit func(batch *Batch, body []byte) error, warn func(warning string)) error {
	var batch Batch
	var unpacked []byte
	for {
		kind, content, err := readFrame(reply)
		if err != nil {
			return err
		}
		switch kind {
		case batchFrame:
			unpacked, err = unpack(unpacked, content)
			if err != nil {
				return err
			}
			if err := batch.Decode(unpacked); err != nil {
				return err
			}
			if err := visit(&batch, content); err != nil {
				return err
			}
		case warningFrame:
			warn(string(content))
		case aliveFrame:
		case endFrame:
			if len(content) > 0 {
				return fmt.Errorf("%.2000q", content)
			}
			return nil
		default:
			return fmt.Errorf("the reply has a frame of the unknown kind %q", kind)
		}
	}
}

func readFrame(reply io.Reader) (kind byte, content []byte, err error) {
	var header [frameHeaderBytes]byte
	if _, err := io.ReadFull(reply, header[:]); err != nil {
		return 0, nil, fmt.Errorf("the reply broke off: %w", err)
	}
	size := binary.BigEndian.Uint32(header[1:])
	if int64(size) > int64(snappy.MaxEncodedLen(maxBatchBytes)) {
		return 0, nil, errors.New("the reply has a frame that is larger than any batch")
	}
	content = make([]byte, size)
	if _, err := io.ReadFull(reply, content); err != nil {
		return 0, nil, fmt.Errorf("the reply broke off: %w", err)
	}
	return header[0], content, nil
}

func unpack(buffer, packed []byte) ([]byte, error) {
	size, err := snappy.DecodedLen(packed)
	if err != nil {
		return nil, err
	}
	if size > maxBatchBytes {
		return nil, overLimit(maxBatchBytes, "bytes")
	}
	return snappy.Decode(buffer[:cap(buffer)], packed)
}
