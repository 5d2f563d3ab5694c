package httpio

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/golang/snappy"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
)

// MaxBody bounds a request's body in bytes, both packed and unpacked.
const MaxBody = 32 << 20

// BodyTimeout is how long the server waits for a whole request to arrive.
const BodyTimeout = 2 * time.Minute

const (
	// unknownSize is the first buffer for a body of undeclared length.
	unknownSize = 64 << 10
	// trustedSize is the most that a declared length gets before bytes arrive,
	// so that a client cannot hold memory by announcing what it never sends.
	trustedSize = 256 << 10
	// pooledSize is the largest buffer worth keeping for the next request.
	pooledSize = 8 << 20
	// snappyGain is above snappy's best ratio, 64 bytes from 3.
	snappyGain = 22
)

// Body is a request's unpacked content.
type Body struct {
	// Bytes is valid until Release.
	Bytes []byte

	packed []byte
	source bytes.Reader
	gzip   gzip.Reader
}

var bodies = sync.Pool{New: func() any { return new(Body) }}

// Release gives the body's memory to a later request. Call it once.
func (b *Body) Release() {
	if cap(b.Bytes) <= pooledSize && cap(b.packed) <= pooledSize {
		bodies.Put(b)
	}
}

// ReadBody reads a body that is plain, or packed as gzip or deflate. Its errors
// are of type *Error.
func ReadBody(w http.ResponseWriter, r *http.Request) (*Body, error) {
	switch encoding := contentEncoding(r); encoding {
	case "", "identity":
		return read(w, r, nil)
	case "gzip", "x-gzip":
		return read(w, r, (*Body).gunzip)
	case "deflate":
		return read(w, r, (*Body).inflate)
	default:
		return nil, Errorf(http.StatusUnsupportedMediaType,
			"Content-Encoding %q is not supported here: use gzip, deflate or none", encoding)
	}
}

// ReadSnappy reads a body in snappy's block format. Its errors are of type *Error.
func ReadSnappy(w http.ResponseWriter, r *http.Request) (*Body, error) {
	if encoding := contentEncoding(r); encoding != "" && encoding != "snappy" {
		return nil, Errorf(http.StatusUnsupportedMediaType, "Content-Encoding %q is not supported here: use snappy", encoding)
	}
	return read(w, r, (*Body).unsnap)
}

func contentEncoding(r *http.Request) string {
	return strings.ToLower(r.Header.Get("Content-Encoding"))
}

func read(w http.ResponseWriter, r *http.Request, unpack func(*Body, *Account) error) (*Body, error) {
	if r.ContentLength > MaxBody {
		return nil, tooLarge("the request body")
	}
	body := bodies.Get().(*Body)
	account := AccountOf(r.Context())
	received := &body.packed
	if unpack == nil {
		received = &body.Bytes
	}
	size := unknownSize
	if r.ContentLength >= 0 {
		size = int(min(r.ContentLength, trustedSize))
	}
	// MaxBytesReader also has the server close a connection that sent too much.
	err := fill(received, http.MaxBytesReader(w, r.Body, MaxBody), size, account)
	if err != nil {
		err = explain(err, "the request body")
	} else if unpack != nil {
		err = unpack(body, account)
	}
	if err != nil {
		body.Release()
		return nil, err
	}
	return body, nil
}

func (b *Body) gunzip(account *Account) error {
	b.source.Reset(b.packed)
	err := b.gzip.Reset(&b.source)
	if err == nil {
		err = fill(&b.Bytes, &b.gzip, unknownSize, account)
	}
	return explain(err, "the unpacked gzip body")
}

func (b *Body) inflate(account *Account) error {
	b.source.Reset(b.packed)
	reader, err := zlib.NewReader(&b.source)
	if err == nil {
		err = fill(&b.Bytes, reader, unknownSize, account)
	}
	return explain(err, "the unpacked deflate body")
}

func (b *Body) unsnap(account *Account) error {
	const what = "the unpacked snappy body (block format, not framed)"
	size, err := snappy.DecodedLen(b.packed)
	switch {
	case err != nil:
		return explain(err, what)
	case size > MaxBody:
		return tooLarge(what)
	case size > snappyGain*len(b.packed):
		return explain(snappy.ErrCorrupt, what)
	}
	if err := account.Charge(size); err != nil {
		return err
	}
	if cap(b.Bytes) < size {
		// The slack serves the slightly larger batches that follow.
		b.Bytes = make([]byte, size+size/8)
	}
	b.Bytes = b.Bytes[:size]
	_, err = snappy.Decode(b.Bytes, b.packed)
	return explain(err, what)
}

// fill replaces the buffer's content with all of source. It allocates
// size bytes first, and doubles that as more arrive.
func fill(buffer *[]byte, source io.Reader, size int, account *Account) error {
	*buffer = (*buffer)[:0]
	for len(*buffer) <= MaxBody {
		// One spare byte lets the read that finds the end fit.
		capacity := size + 1
		if err := account.Charge(capacity - len(*buffer)); err != nil {
			return err
		}
		if cap(*buffer) < capacity {
			*buffer = append(make([]byte, 0, capacity+capacity/8), *buffer...)
		}
		for len(*buffer) < capacity {
			n, err := source.Read((*buffer)[len(*buffer):capacity])
			*buffer = (*buffer)[:len(*buffer)+n]
			if errors.Is(err, io.EOF) && len(*buffer) <= MaxBody {
				return nil
			}
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
		}
		size = min(2*size+1, MaxBody)
	}
	return &http.MaxBytesError{Limit: MaxBody}
}

// explain turns the failure to read what into an *Error.
func explain(err error, what string) error {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge(what)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// Not 408: senders drop a batch on any 4xx, and this one may be sound.
		return Errorf(http.StatusServiceUnavailable, "%s did not arrive within the limit of %s", what, BodyTimeout)
	}
	return BadRequest("cannot read %s: %v", what, err)
}

func tooLarge(what string) error {
	return TooLarge("%s is over the limit of %d MiB", what, MaxBody>>20)
}
