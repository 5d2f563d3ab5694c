package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/promtsd/promtsd/adapter/manage"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
)

func (c *cli) addImport() {
	command := c.command("import", "Store files in OpenTSDB's text format: METRIC TIMESTAMP VALUE KEY=VALUE... Good lines are stored, and bad ones reported.",
		"promtsd import 2025.txt 2026.txt.gz",
		"tsdb scan --import 1d-ago sum sys.cpu.user | promtsd import -")
	files := command.Arg("FILE", "A plain file, one whose name ends in .gz, or - for standard input.").Required().Strings()
	server := clientFlags(command)
	c.on(command, func(ctx context.Context) error {
		run := &importer{server: server, stdin: c.stdin, progress: c.progress()}
		err := run.importFiles(ctx, *files)
		run.progress.done()
		fmt.Fprintf(c.stdout, "Imported %d points.\n", run.stored)
		return err
	})
}

// importer sends one batch at a time, so that of two lines for one instant the later wins.
type importer struct {
	server          *client
	stdin           io.Reader
	progress        *progress
	stored, refused int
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

// lineBatch is whole lines of a file, and the error that ended reading after them.
type lineBatch struct {
	text  []byte
	lines int
	err   error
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
		var err error
		if source, err = gzip.NewReader(source); err != nil {
			return fmt.Errorf("%s: cannot unpack it: %w", name, err)
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	batches := make(chan lineBatch, 1)
	go readBatches(ctx, source, batches)
	for done := 0; ; {
		var batch lineBatch
		select {
		case batch = <-batches:
		case <-ctx.Done():
			batch.err = ctx.Err()
		}
		err := m.send(ctx, name, done, batch.text)
		if err == nil {
			if done, err = done+batch.lines, batch.err; errors.Is(err, io.EOF) {
				return nil
			}
		}
		if err != nil {
			return fmt.Errorf("%s: stopped after line %d: %w", name, done, err)
		}
		m.progress.update("%s: line %d, %d points stored in all", name, done, m.stored)
	}
}

const importBatchBytes = 2 << 20

// readBatches cuts a source into batches, the last of which holds an error.
func readBatches(ctx context.Context, source io.Reader, batches chan<- lineBatch) {
	text := transform.NewReader(bufio.NewReaderSize(source, 256<<10), unicode.BOMOverride(transform.Nop))
	lines := bufio.NewReaderSize(text, tsdtext.MaxLineBytes+1)
	var err error
	if head, _ := lines.Peek(16); bytes.IndexByte(head, 0) >= 0 || bytes.HasPrefix(head, []byte("\x1f\x8b")) {
		err = errors.New("this is not text: unpack it first, or end a gzip file's name in .gz")
	}
	for more := true; more; more = err == nil {
		batch := lineBatch{text: make([]byte, 0, importBatchBytes+4096)}
		for err == nil && len(batch.text) < importBatchBytes && batch.lines < manage.MaxImportLines {
			var line []byte
			line, err = lines.ReadSlice('\n')
			// A line that a read error cut short could name the wrong series.
			if len(line) > 0 && (err == nil || errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull)) {
				batch.text, batch.lines = append(batch.text, line...), batch.lines+1
			}
			if errors.Is(err, bufio.ErrBufferFull) { // The server refuses it, by what it gets.
				batch.text = append(batch.text, '\n')
			}
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = lines.ReadSlice('\n')
			}
		}
		batch.err = err
		select {
		case batches <- batch:
		case <-ctx.Done():
			return
		}
	}
}

// send stores the lines that follow the first done of a file. It waits out an
// overloaded server or a storage outage for as long as --timeout allows.
func (m *importer) send(ctx context.Context, name string, done int, text []byte) error {
	if len(text) == 0 {
		return nil
	}
	var reply manage.ImportReply
	for began, pause := time.Now(), 20*time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := post(ctx, m.server, "/api/promtsd/import", nil, text, &reply)
		if err == nil {
			break
		}
		if refusal, ok := errors.AsType[*statusError](err); !ok || refusal.Status != http.StatusServiceUnavailable || time.Since(began) > m.server.timeout {
			return err
		}
		m.progress.update("%s: line %d, waiting: %v", name, done, err)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	m.stored, m.refused = m.stored+reply.Stored, m.refused+len(reply.Refused)
	for _, refused := range reply.Refused {
		m.progress.printf("%s:%d: %s", name, done+refused.Line, printable(refused.Error))
	}
	return nil
}
