package httpio

import (
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
)

const (
	// minPackedBytes is the size below which packing saves too little time on the wire.
	minPackedBytes = 32 << 10
	// maxPackers bounds their memory, about 1 MiB each, when many clients read slowly.
	maxPackers = 32
)

var packers = sync.Pool{New: func() any {
	packer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	return packer
}}

// Pack sends large replies of text as gzip, to clients on other machines that accept it.
func Pack(next http.Handler) http.Handler {
	packing := make(chan struct{}, maxPackers)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodHead || !acceptsGzip(r) || fromLoopback(r) {
			next.ServeHTTP(w, r)
			return
		}
		writer := &packWriter{ResponseWriter: w, packing: packing}
		defer writer.release()
		next.ServeHTTP(writer, r)
		// This is not deferred, since a reply that was broken off must not get a sound ending.
		writer.finish()
	})
}

func acceptsGzip(r *http.Request) bool {
	for _, line := range r.Header.Values("Accept-Encoding") {
		for item := range strings.SplitSeq(strings.ToLower(line), ",") {
			coding, parameter, _ := strings.Cut(item, ";")
			if strings.TrimSpace(coding) != "gzip" {
				continue
			}
			if parameter == "" {
				return true
			}
			weight, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(parameter), "q="), 64)
			return err == nil && weight > 0
		}
	}
	return false
}

func fromLoopback(r *http.Request) bool {
	peer, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && peer.Addr().IsLoopback()
}

// packWriter holds a reply back until it knows whether that is worth packing.
type packWriter struct {
	http.ResponseWriter
	packing chan struct{} // a token for each packer in use
	status  int
	held    []byte
	started bool
	packer  *gzip.Writer // nil for a plain reply
}

// Unwrap lets an http.ResponseController set the connection's deadlines.
func (w *packWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *packWriter) WriteHeader(status int) {
	if w.status != 0 {
		return
	}
	w.status = status
	if !w.mayPack() {
		_ = w.start(false) // Nothing is held yet, so nothing can fail.
	}
}

// mayPack leaves out what is binary, such as remote read, since that is packed already.
func (w *packWriter) mayPack() bool {
	header := w.Header()
	length, err := strconv.Atoi(header.Get("Content-Length"))
	isSmall := err == nil && length < minPackedBytes
	if isSmall || header.Get("Content-Encoding") != "" || w.status == http.StatusPartialContent {
		return false
	}
	mediaType, _, _ := strings.Cut(header.Get("Content-Type"), ";")
	return strings.HasPrefix(mediaType, "text/") || strings.HasSuffix(mediaType, "json") || mediaType == "image/svg+xml"
}

func (w *packWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if !w.started && len(w.held)+len(p) < minPackedBytes {
		w.held = append(w.held, p...)
		return len(p), nil
	}
	err := w.start(true)
	if err != nil {
		return 0, err
	}
	return w.send(p)
}

// start sends the header and what is held, unless that is done.
func (w *packWriter) start(pack bool) error {
	if w.started {
		return nil
	}
	w.started = true
	if pack {
		w.takePacker()
	}
	w.ResponseWriter.WriteHeader(w.status)
	if len(w.held) == 0 {
		return nil
	}
	_, err := w.send(w.held)
	w.held = nil
	return err
}

// takePacker leaves the reply plain if all packers are in use.
func (w *packWriter) takePacker() {
	select {
	case w.packing <- struct{}{}:
	default:
		return
	}
	w.packer = packers.Get().(*gzip.Writer)
	w.packer.Reset(w.ResponseWriter)
	header := w.Header()
	header.Set("Content-Encoding", "gzip")
	header.Add("Vary", "Accept-Encoding")
	header.Del("Content-Length")
	header.Del("Accept-Ranges")
}

func (w *packWriter) send(p []byte) (int, error) {
	if w.packer != nil {
		return w.packer.Write(p)
	}
	return w.ResponseWriter.Write(p)
}

// FlushError serves http.ResponseController. A reply that is flushed while small stays plain.
func (w *packWriter) FlushError() error {
	w.WriteHeader(http.StatusOK)
	err := w.start(false)
	if err == nil && w.packer != nil {
		err = w.packer.Flush()
	}
	if err != nil {
		return err
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Flush serves handlers that look for an http.Flusher.
func (w *packWriter) Flush() { _ = w.FlushError() }

// finish ignores errors, since a client that left needs no telling.
func (w *packWriter) finish() {
	w.WriteHeader(http.StatusOK)
	_ = w.start(false)
	if w.packer != nil {
		_ = w.packer.Close()
	}
}

func (w *packWriter) release() {
	if w.packer == nil {
		return
	}
	w.packer.Reset(nil)
	packers.Put(w.packer)
	<-w.packing
}
