package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/promtsd/promtsd/adapter/transfer"
	"github.com/promtsd/promtsd/storage/format"
)

// chooseTransport takes promtsd's own if both servers have it, and else remote read and write.
func (c *copier) chooseTransport(ctx context.Context) error {
	source, err := c.findNative(ctx, c.fromEnd, remoteReadPath)
	if err != nil {
		return err
	}
	if source == nil {
		c.useRemote("--from")
		return nil
	}
	target, err := c.findNative(ctx, c.toEnd, remoteWritePath)
	if err != nil {
		return err
	}
	if target == nil {
		c.useRemote("--to")
		return nil
	}
	c.span.start = max(c.span.start, 0)
	c.span.end = min(c.span.end, format.MaxTime)
	if c.span.start > c.span.end {
		return errors.New("a promtsd holds nothing from --start to --end: its times run from 1970 to February 2106")
	}
	source.warn = c.reportDamage
	c.source = source
	c.target = target.at(target.base.JoinPath(transfer.WritePath))
	c.readBack = target
	if !c.verify || c.verifyAt == "" {
		return nil
	}
	readBack, err := c.findNative(ctx, c.verifyEnd, remoteReadPath)
	if readBack != nil {
		c.readBack = readBack
	} else if err == nil {
		c.progress.printf("Verifying at --to, since --verify-at has only remote read, which shows too little.")
	}
	return err
}

func (c *copier) useRemote(flag string) {
	c.isRemote = true
	c.progress.printf("Using remote read and write, which carry only samples: "+
		"%s is not a promtsd, is an older one, or is behind a proxy that hides %s.", flag, transfer.Path)
	c.source = c.newRemoteReader(c.fromEnd)
	c.target = c.toEnd
	c.readBack = c.newRemoteReader(c.verifyEnd)
}

func (c *copier) reportDamage(warning string) {
	c.damaged++
	if c.damaged <= maxFaultsShown {
		c.progress.printf("In the source, %s", printable(warning))
	}
}

// findNative returns the reader of the promtsd that serves an endpoint at its
// usual path, or nil if the server does not have promtsd's own transport.
func (c *copier) findNative(ctx context.Context, end *copyEnd, usualPath string) (*nativeReader, error) {
	root := *end.base
	prefix, isUsual := strings.CutSuffix(root.Path, usualPath)
	if !isUsual {
		return nil, nil
	}
	root.Path = prefix + "/"
	root.RawPath = ""
	reader := &nativeReader{copyEnd: end.at(&root), match: c.match, warn: func(string) {}}
	var greeting string
	err := reader.retry(ctx, func() (err error) {
		greeting, err = reader.getText(ctx, transfer.Path, nil)
		switch statusOf(err) {
		case 0, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
			return err // A promtsd that is starting or busy must not be taken for an older one.
		}
		return nil
	})
	end.answered = reader.answered
	if err != nil || greeting != transfer.Greeting {
		return nil, err
	}
	return reader, nil
}

// at returns an end for one of the same server's own endpoints.
func (e *copyEnd) at(address *url.URL) *copyEnd {
	other := *e
	other.base = address
	other.versionHeader = ""
	return &other
}

// nativeReader is the copyReader of a promtsd. Its base is the server's root.
type nativeReader struct {
	*copyEnd
	match string
	// warn hears of damaged data that the server leaves out.
	warn func(warning string)
}

func (e *nativeReader) get(ctx context.Context, path string, query url.Values) (*http.Response, error) {
	request, err := e.request(ctx, http.MethodGet, path, query, nil)
	if err != nil {
		return nil, err
	}
	return e.send(request)
}

// getText returns the first bytes of a reply.
func (e *nativeReader) getText(ctx context.Context, path string, query url.Values) (string, error) {
	const maxBytes = 100
	response, err := e.get(ctx, path, query)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxBytes))
	return string(text), err
}

func (e *nativeReader) selecting(span timeRange) url.Values {
	return url.Values{
		"match": {e.match},
		"start": {strconv.FormatInt(span.start, 10)},
		"end":   {strconv.FormatInt(span.end, 10)},
	}
}

// skipEmptyTime asks until the answer no longer moves, since the server goes in short steps.
func (e *nativeReader) skipEmptyTime(ctx context.Context, span timeRange) (int64, error) {
	for span.start <= span.end {
		var answer string
		err := e.retry(ctx, func() (err error) {
			answer, err = e.getText(ctx, transfer.SkipPath, e.selecting(span))
			return err
		})
		if err != nil {
			return 0, err
		}
		// Without its newline, the number may have been cut short.
		digits, whole := strings.CutSuffix(answer, "\n")
		next, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || !whole {
			return 0, fmt.Errorf("%s answered %q where a time was due", e.flag, answer)
		}
		if next <= span.start {
			break
		}
		span.start = next
	}
	return span.start, nil
}

func (e *nativeReader) read(
	ctx context.Context, window copyWindow, visit func(copyEntry), send func(body []byte) error,
) error {
	query := e.selecting(window.span)
	query.Set("part", string(window.part))
	response, err := e.get(ctx, transfer.ReadPath, query)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	visitBatch := func(batch *transfer.Batch, body []byte) error {
		visitPoints(batch, visit)
		visitAnnotations(batch, visit)
		visitMetadata(batch, visit)
		if send == nil {
			return nil
		}
		return send(body)
	}
	if err := transfer.ReadStream(response.Body, visitBatch, e.warn); err != nil {
		return fmt.Errorf("reading from %s: %w", e.flag, err)
	}
	return nil
}

func visitPoints(batch *transfer.Batch, visit func(copyEntry)) {
	for _, series := range batch.Series {
		hash := xxhash.Sum64(series.Key)
		samples := copyEntry{group: hash, describe: func() string { return series.Key.Labels().String() }}
		exemplars := copyEntry{group: ^hash, describe: func() string { return "the exemplars of " + samples.describe() }}
		for _, p := range batch.Run.Points[series.From:series.To] {
			entry := samples
			if p.Kind == format.Exemplar {
				entry = exemplars
			}
			entry.t = p.T
			entry.kind = p.Kind
			// The other two origins are one in a stock cell, so a flush changes which is read.
			entry.inSeconds = p.Origin == format.Seconds
			entry.value = p.Bits
			if p.HasBlob() {
				entry.value = xxhash.Sum64(batch.Run.Blob(p))
			}
			visit(entry)
		}
	}
}

func visitAnnotations(batch *transfer.Batch, visit func(copyEntry)) {
	for _, annotation := range batch.Annotations {
		name := fmt.Sprintf("the annotation at %s on %s", formatTime(annotation.Note.Start()), annotation.Key.Labels())
		content, _ := json.Marshal(annotation.Note) // It cannot fail: there are only strings and integers.
		visit(namedEntry(name, content))
	}
}

func visitMetadata(batch *transfer.Batch, visit func(copyEntry)) {
	for _, m := range batch.Metadata {
		content := fmt.Appendf(nil, "%q %q %q", m.Type, m.Help, m.Unit)
		visit(namedEntry("the metadata of "+m.Family, content))
	}
}

// namedEntry returns an entry that is a group of its own.
func namedEntry(name string, content []byte) copyEntry {
	return copyEntry{group: xxhash.Sum64String(name), value: xxhash.Sum64(content), describe: func() string { return name }}
}
