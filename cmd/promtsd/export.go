package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/promtsd/promtsd/adapter/client/terminal"
	"github.com/promtsd/promtsd/adapter/manage"
)

func (c *cli) addExport() {
	command := c.command("export", "Print series in OpenTSDB's text format, with names spelt as they are stored.",
		`promtsd export --start 1d-ago 'sys.cpu.user{host="web01"}'`,
		`promtsd export '{__name__=~".+"}' | gzip > all.txt.gz`)
	selector := command.Arg("SELECTOR", "A PromQL series selector.").Required().String()
	span := timeFlags(command)
	server := clientFlags(command)
	c.on(command, func(ctx context.Context) error {
		millis := func(t int64) []string { return []string{strconv.FormatInt(max(t, 0), 10) + "ms"} }
		out := &exportWriter{out: c.stdout}
		if !terminal.IsTerminal(c.stdout) { // There the lines are their own progress.
			out.progress = terminal.NewProgress(c.stderr)
			defer out.progress.Done()
		}
		query := url.Values{"match": {*selector}, "start": millis(span.start), "end": millis(span.end)}
		err := server.Stream(ctx, http.MethodGet, manage.ExportPath, query, func(body io.Reader) error {
			_, err := io.Copy(out, body)
			return err
		})
		if err == nil && out.lines == 0 {
			fmt.Fprintln(c.stderr, "No point matches.")
		}
		return err
	})
}

// exportWriter passes on whole lines, and counts them. Of a reply that breaks
// off, import would store the last fragment in the wrong series.
type exportWriter struct {
	out      io.Writer
	progress *terminal.Progress // nil for none
	lines    int
	fragment []byte
}

func (w *exportWriter) Write(text []byte) (int, error) {
	w.lines += bytes.Count(text, []byte{'\n'})
	if w.progress != nil {
		w.progress.Update("%d points exported", w.lines)
	}
	w.fragment = append(w.fragment, text...)
	whole := bytes.LastIndexByte(w.fragment, '\n') + 1
	if _, err := w.out.Write(w.fragment[:whole]); err != nil {
		return 0, err
	}
	w.fragment = append(w.fragment[:0], w.fragment[whole:]...)
	return len(text), nil
}
