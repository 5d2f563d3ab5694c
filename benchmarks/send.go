package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/benchmarks/workload"
	"github.com/promtsd/promtsd/internal/retry"
)

const (
	usualSenders = 16
	batchSamples = 2000
	putPath      = "/api/put?sync"
	otlpPath     = "/api/v1/otlp/v1/metrics"
)

// load is a workload that is ready to send.
type load struct {
	workload.Workload
	format workload.Format
	// bodies holds each sender's requests. It is built on first use.
	bodies func() [][][]byte
	// file holds the bodies of an import.
	file func() (string, error)
}

func newLoad(w workload.Workload, format workload.Format, senders, batch int) *load {
	l := &load{Workload: w, format: format}
	l.bodies = sync.OnceValue(func() [][][]byte { return w.Bodies(format, senders, batch) })
	l.file = sync.OnceValues(func() (string, error) { return tempFile(w.Bodies(format, 1, batch)[0]...) })
	return l
}

func remoteWrite(w workload.Workload) *load {
	return newLoad(w, workload.RemoteWrite, usualSenders, batchSamples)
}

// prepare does all the encoding, so that deliver only writes to sockets.
func (l *load) prepare() (err error) {
	if l.format == workload.Import {
		_, err = l.file()
	} else {
		l.bodies()
	}
	return err
}

// deliver returns once the server has taken every sample.
func (l *load) deliver(s *server) error {
	if l.format == workload.Import {
		path, err := l.file()
		if err != nil {
			return err
		}
		return s.importFile(path)
	}
	return l.eachSender(context.Background(), s, func(to *sender, bodies [][]byte) error {
		if l.format == workload.Telnet {
			return to.stream(bodies)
		}
		return to.postAll(bodies)
	})
}

// eachSender runs send concurrently, on a connection for each sender, which
// closes when ctx ends.
func (l *load) eachSender(ctx context.Context, s *server, send func(to *sender, bodies [][]byte) error) error {
	var group errgroup.Group
	for _, bodies := range l.bodies() {
		group.Go(func() error {
			to := l.newSender(ctx, s)
			defer to.hangUp()
			return send(to, bodies)
		})
	}
	return group.Wait()
}

func (l *load) newSender(ctx context.Context, s *server) *sender {
	const protobuf = " HTTP/1.1\r\nContent-Type: application/x-protobuf"
	to := &sender{ctx: ctx, addr: s.Addr}
	switch l.format {
	case workload.Put:
		to.addr = cmp.Or(s.putAddr, s.Addr)
		to.start = "POST " + putPath + " HTTP/1.1\r\nContent-Type: application/json"
	case workload.OTLP:
		to.start = "POST " + cmp.Or(s.otlpPath, otlpPath) + protobuf
	default:
		to.start = "POST /api/v1/write" + protobuf + "\r\nContent-Encoding: snappy\r\nX-Prometheus-Remote-Write-Version: 0.1.0"
	}
	return to
}

// sender writes bodies straight to a socket. net/http's client would copy each
// one and pass it between goroutines, on cores that the server needs.
type sender struct {
	ctx         context.Context
	addr, start string
	conn        net.Conn
	replies     *bufio.Reader
	header      []byte
	reply       bytes.Buffer
}

func (s *sender) write(parts ...[]byte) error {
	if s.conn == nil {
		conn, err := net.DialTimeout("tcp", s.addr, patience)
		if err != nil {
			return err
		}
		context.AfterFunc(s.ctx, func() { conn.Close() })
		s.conn, s.replies = conn, bufio.NewReader(conn)
	}
	if err := s.conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	buffers := net.Buffers(parts)
	_, err := buffers.WriteTo(s.conn)
	return err
}

func (s *sender) hangUp() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}

func (s *sender) post(body []byte) error {
	s.header = fmt.Appendf(s.header[:0], "%s\r\nHost: %s\r\nContent-Length: %d\r\n\r\n", s.start, s.addr, len(body))
	if err := s.write(s.header, body); err != nil {
		return err
	}
	response, err := http.ReadResponse(s.replies, nil)
	if err != nil {
		return err
	}
	_, err = readReply(response, &s.reply)
	if response.Close {
		s.hangUp()
	}
	return err
}

// postPatiently sends again after a 503, as Prometheus does.
func (s *sender) postPatiently(body []byte) error {
	began := time.Now()
	backoff := retry.Backoff{First: 40 * time.Millisecond, Longest: 40 * time.Millisecond} // 30 ms on average
	return backoff.Do(context.Background(), func() error {
		err := s.post(body)
		if statusOf(err) != http.StatusServiceUnavailable || time.Since(began) > time.Minute {
			return retry.Permanent(err)
		}
		return err
	})
}

func (s *sender) postAll(bodies [][]byte) error {
	for _, body := range bodies {
		if err := s.postPatiently(body); err != nil {
			return err
		}
	}
	return nil
}

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.status
	}
	return 0
}

// stream sends telnet lines. The answer to a last command shows that all were read.
func (s *sender) stream(bodies [][]byte) error {
	for _, body := range bodies {
		if err := s.write(body); err != nil {
			return err
		}
	}
	if err := s.write([]byte("version\n")); err != nil {
		return err
	}
	line, err := s.replies.ReadString('\n')
	if err == nil && !strings.HasPrefix(line, "net.opentsdb") {
		return fmt.Errorf("telnet: %.500s", line)
	}
	return err
}
