// Package importer sends files in OpenTSDB's text format to a server.
package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/promtsd/promtsd/adapter/client"
	"github.com/promtsd/promtsd/adapter/client/terminal"
	"github.com/promtsd/promtsd/adapter/manage"
	"github.com/promtsd/promtsd/internal/retry"
)

// importer sends one batch at a time, so that of two lines for one instant the later wins.
type importer struct {
	server          *client.Client
	stdin           io.Reader
	progress        *terminal.Progress
	stored, refused int
}

// Run imports files, of which "-" is stdin, and reports each refused line to progress.
// It returns the number of points stored, even with an error.
func Run(
	ctx context.Context, server *client.Client, names []string, stdin io.Reader, progress *terminal.Progress,
) (stored int, err error) {
	m := &importer{server: server, stdin: stdin, progress: progress}
	err = m.importFiles(ctx, names)
	return m.stored, err
}

func (m *importer) importFiles(ctx context.Context, names []string) error {
	for i, name := range names {
		if name == "" || name == "-" {
			names[i] = "-"
		} else if _, err := os.Stat(name); err != nil {
			return err // Before hours are spent on the others.
		}
	}
	for _, name := range names {
		if err := m.importFile(ctx, name); err != nil {
			return err
		}
	}
	if m.refused > 0 {
		return fmt.Errorf("lines refused: %d; all the others are stored", m.refused)
	}
	return nil
}

func (m *importer) importFile(ctx context.Context, name string) error {
	source := m.stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		source = file
	}
	if strings.HasSuffix(strings.ToLower(name), ".gz") {
		unpacked, err := gzip.NewReader(source)
		if err != nil {
			return fmt.Errorf("%s: cannot unpack it: %w", name, err)
		}
		source = unpacked
	}
	done, err := m.importLines(ctx, name, source)
	if err != nil {
		return fmt.Errorf("%s: stopped after line %d: %w", name, done, err)
	}
	return nil
}

// importLines reads the next batch while it sends one. It returns how many lines the server has answered for.
func (m *importer) importLines(ctx context.Context, name string, source io.Reader) (done int, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	batches := make(chan lineBatch, 1)
	go readBatches(ctx, source, batches)
	for {
		var batch lineBatch
		select {
		case batch = <-batches:
		case <-ctx.Done():
			batch.err = ctx.Err()
		}
		if err := m.send(ctx, name, done, batch.text); err != nil {
			return done, err
		}
		done += batch.lines
		if errors.Is(batch.err, io.EOF) {
			return done, nil
		}
		if batch.err != nil {
			return done, batch.err
		}
		m.progress.Update("%s: line %d, %d points stored in all", name, done, m.stored)
	}
}

// send stores the lines that follow the first done of a file. It waits out an
// overloaded server or a storage outage for as long as --timeout allows.
func (m *importer) send(ctx context.Context, name string, done int, text []byte) error {
	if len(text) == 0 {
		return nil
	}
	var reply manage.ImportReply
	began := time.Now()
	backoff := retry.Backoff{First: 20 * time.Millisecond, Longest: time.Second}
	err := backoff.Do(ctx, func() (err error) {
		reply, err = client.Post[manage.ImportReply](ctx, m.server, manage.ImportPath, nil, text)
		isUnavailable := client.StatusOf(err) == http.StatusServiceUnavailable
		if !isUnavailable || time.Since(began) > m.server.Timeout() {
			return retry.Permanent(err)
		}
		m.progress.Update("%s: line %d, waiting: %v", name, done, err)
		return err
	})
	if err != nil {
		return err
	}
	m.stored += reply.Stored
	m.refused += len(reply.Refused)
	for _, refused := range reply.Refused {
		m.progress.Printf("%s:%d: %s", name, done+refused.Line, terminal.Printable(refused.Error))
	}
	return nil
}
