package opentsdb

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/health"
)

const (
	// firstTelnetBuffer grows, up to tsdtext.MaxLineBytes, whenever a read fills it, and
	// shrinks again in a pause: thousands of collectors keep a connection open.
	firstTelnetBuffer = 4 << 10
	// maxUnsentReplies bounds what waits for a peer that does not read.
	maxUnsentReplies = 64 << 10
	// quietTime is the pause that counts as the end of a burst.
	quietTime = 50 * time.Millisecond
	// drainTime bounds how long a shutdown goes on reading from a busy sender.
	drainTime = 2 * time.Second
	// commitTimeout bounds one attempt to store a batch.
	commitTimeout = 30 * time.Second
)

// telnetSession is one connection. Each read becomes one batch, so batches grow
// by themselves while storage is slow.
//
// Errors are sent only once the sender pauses. Many senders write a burst and
// close without reading, and their kernel answers any byte from us by throwing
// away what it has not sent yet.
type telnetSession struct {
	api     *API
	conn    net.Conn
	sender  string
	batch   []tsdtext.Line
	replies []byte
	// hasNewReplies marks replies that no write has been tried for.
	hasNewReplies bool
	// skipping is set within a line that was too long.
	skipping bool
	// woken is closed once a shutdown has interrupted the read.
	woken   chan struct{}
	drainBy time.Time
}

// ServeTelnet speaks the telnet protocol and closes the connection. It returns
// at the end of input or, having stored what has arrived, when ctx ends.
func (a *API) ServeTelnet(ctx context.Context, conn net.Conn) {
	a.counts.connections.Add(1)
	defer a.counts.connections.Add(-1)
	defer conn.Close()
	s := &telnetSession{api: a, conn: conn, sender: httpio.Host(conn.RemoteAddr().String()), woken: make(chan struct{})}
	defer s.sendReplies()
	defer context.AfterFunc(ctx, func() {
		_ = conn.SetReadDeadline(time.Now())
		close(s.woken)
	})()

	buffer := make([]byte, 0, firstTelnetBuffer)
	for {
		mayShrink := cap(buffer) > firstTelnetBuffer && len(buffer) < firstTelnetBuffer
		n, err := s.read(ctx, buffer[len(buffer):cap(buffer)], mayShrink)
		buffer = buffer[:len(buffer)+n]
		full := len(buffer) == cap(buffer)
		rest, open := s.execute(ctx, buffer)
		if !open {
			return
		}
		switch {
		case len(rest) == tsdtext.MaxLineBytes:
			s.refuseFragment(rest, tsdtext.ErrLongLine)
			rest = nil
			s.skipping = true
		case err != nil && len(tsdtext.TrimBlanks(rest)) > 0:
			// It may have lost its last tags, and would land in the wrong series.
			s.refuseFragment(rest, errors.New("illegal argument: the last line has no line end"))
		}
		stored := s.store(ctx)
		if !stored || err != nil {
			return
		}
		if full && cap(buffer) < tsdtext.MaxLineBytes {
			buffer, rest = s.grow(ctx, buffer, rest)
		} else if n == 0 && len(rest) < firstTelnetBuffer {
			buffer = make([]byte, 0, firstTelnetBuffer)
			s.batch = nil
			httpio.AccountOf(ctx).Release()
		}
		buffer = append(buffer[:0], rest...)
	}
}

// read waits for input. If there are replies to send or the caller asks, it
// returns no bytes and no error once the sender pauses.
func (s *telnetSession) read(ctx context.Context, into []byte, untilPause bool) (int, error) {
	var deadline time.Time
	if untilPause || s.hasNewReplies {
		deadline = time.Now().Add(quietTime)
	}
	_ = s.conn.SetReadDeadline(deadline) // If this fails, so does the read.
	// Checked after the deadline is set, which may undo the one that ends the read at shutdown.
	if ctx.Err() != nil {
		return s.drain(into)
	}
	n, err := s.conn.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.sendReplies()
		return n, nil
	}
	return n, err
}

// drain reads what had been sent by the time of a shutdown.
func (s *telnetSession) drain(into []byte) (int, error) {
	if s.drainBy.IsZero() {
		<-s.woken
		s.drainBy = time.Now().Add(drainTime)
	}
	_ = s.conn.SetReadDeadline(time.Now().Add(min(quietTime, time.Until(s.drainBy))))
	return s.conn.Read(into)
}

// execute runs the complete lines of data, leaving the last puts in the batch.
// It returns what follows them, and whether the connection stays open.
func (s *telnetSession) execute(ctx context.Context, data []byte) (rest []byte, open bool) {
	for {
		end := bytes.IndexByte(data, '\n')
		if end < 0 {
			return data, true
		}
		command, arguments := tsdtext.CutField(tsdtext.TrimBlanks(data[:end]))
		data = data[end+1:]
		switch {
		case s.skipping:
			s.skipping = false
		case string(command) == "put", string(command) == "\ufeffput": // The first line of a file from Windows.
			s.batch = append(s.batch, tsdtext.ParseLine(arguments))
		case len(command) > 0:
			// Storing first makes the answer to a command an acknowledgement.
			stored := s.store(ctx)
			if !stored || string(command) == "exit" {
				return nil, false
			}
			s.answer(ctx, string(command))
		}
	}
}

func (s *telnetSession) refuseFragment(fragment []byte, fault error) {
	command, _ := tsdtext.CutField(tsdtext.TrimBlanks(fragment))
	if !s.skipping && string(command) != "exit" {
		s.batch = append(s.batch, tsdtext.Line{Fault: fault})
	}
}

func (s *telnetSession) answer(ctx context.Context, command string) {
	switch command {
	case "version":
		s.reply("net.opentsdb.tools %s built at revision promtsd-%s (UNKNOWN)\nServed by promtsd %[2]s",
			stockVersion, s.api.options.Version)
	case "stats":
		for _, stat := range s.api.stats(ctx) {
			s.reply("%s", stat.line())
		}
	case "help":
		s.reply("available commands: stats dropcaches version exit help put ")
	case "dropcaches":
		s.api.options.DB.UIDs().DropCaches()
		s.reply("Caches dropped.")
	case "rollup", "histogram":
		s.api.telnetProtocol.RefuseUnread(s.sender, "the command "+command+" is not supported")
		fallthrough
	case "diediedie":
		s.reply("%s: not supported by promtsd", command)
		return
	default:
		quoted := tsdtext.Excerpt(command)
		s.api.telnetProtocol.RefuseUnread(s.sender, "a line starts with "+quoted+", not with put")
		s.reply("unknown command: %s.  Try `help'.", strings.ReplaceAll(quoted, `"`, ""))
		return
	}
	s.sendReplies()
}

// store commits the batch, and reports whether the session can go on.
func (s *telnetSession) store(ctx context.Context) bool {
	if len(s.batch) == 0 {
		return true
	}
	defer func() { s.batch = s.batch[:0] }()
	result, err := s.commitUntilShutdown(ctx)
	switch {
	case err == nil:
		for _, refused := range result.Refused {
			s.replyRefusal(refused)
		}
		return true
	case errors.Is(err, health.ErrReadOnly):
		s.reply("put: %v", err)
		return true
	}
	s.api.options.Logger.Error("Telnet points are lost: storage was down at shutdown",
		"sender", s.sender, "points", len(s.batch), "err", err)
	return false
}

var errStorageDown = errors.New("storage is down")

// commitUntilShutdown keeps trying while storage is down, and so reads nothing more: the
// sender has no other way to learn that it must wait. A shutdown leaves it one last attempt.
func (s *telnetSession) commitUntilShutdown(ctx context.Context) (result ingest.Result, err error) {
	warned := false
	backoff := retry.Backoff{First: quietTime, Longest: 2 * time.Second}
	interrupted := backoff.Do(ctx, func() error {
		isLastAttempt := ctx.Err() != nil
		result, err = s.commit(ctx)
		if err == nil || isLastAttempt || errors.Is(err, health.ErrReadOnly) {
			return nil
		}
		if !warned {
			s.api.options.Logger.Warn("Not reading from a telnet sender until storage answers", "sender", s.sender, "err", err)
			warned = true
		}
		// Storage may have marked err as permanent for its own retries. That would end
		// this loop too and lose the points, so err is not passed on.
		return errStorageDown
	})
	if interrupted != nil {
		return s.commit(ctx)
	}
	return result, err
}

func (s *telnetSession) commit(ctx context.Context) (ingest.Result, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), commitTimeout)
	defer cancel()
	request := s.api.telnetProtocol.Begin(s.sender)
	for i := range s.batch {
		s.batch[i].AddTo(request)
	}
	return s.api.Commit(ctx, request)
}

func (s *telnetSession) replyRefusal(refused ingest.Refused) {
	switch fault := s.batch[refused.Entry].Fault; {
	case fault != nil:
		s.reply("put: %v", fault)
	case refused.Reason == guard.CreateMetrics:
		s.reply("put: unknown metric: %s", tsdtext.OneLine(refused.Message))
	default:
		s.reply("put: illegal argument: %s", tsdtext.OneLine(refused.Message))
	}
}

// reply queues a line, or drops it if the peer has left too many unread.
func (s *telnetSession) reply(format string, args ...any) {
	if len(s.replies) < maxUnsentReplies {
		s.replies = fmt.Appendf(s.replies, format, args...)
		s.replies = append(s.replies, '\n')
	}
	s.hasNewReplies = true
}

// sendReplies writes what the peer will take now. A failure does not end the
// session, since the peer may have sent more before it went.
func (s *telnetSession) sendReplies() {
	s.hasNewReplies = false
	if len(s.replies) == 0 {
		return
	}
	_ = s.conn.SetWriteDeadline(time.Now().Add(4 * quietTime))
	n, _ := s.conn.Write(s.replies)
	s.replies = slices.Delete(s.replies, 0, n)
}
