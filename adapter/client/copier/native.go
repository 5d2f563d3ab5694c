package copier

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/promtsd/promtsd/adapter/client"
	"github.com/promtsd/promtsd/adapter/transfer"
	"github.com/promtsd/promtsd/storage/format"
)

// nativeReader is the reader of a promtsd. Its base is the server's root.
type nativeReader struct {
	*endpoint
	match string
	// warn is told of damaged data that the server leaves out.
	warn func(warning string)
}

func (e *nativeReader) get(ctx context.Context, path string, query url.Values) (*http.Response, error) {
	request, err := e.NewRequest(ctx, http.MethodGet, path, query, nil)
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
			return 0, fmt.Errorf("%s answered %q where a time was due", e.Flag(), answer)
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
		return fmt.Errorf("reading from %s: %w", e.Flag(), err)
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
		name := fmt.Sprintf("the annotation at %s on %s", client.FormatTime(annotation.Note.Start()), annotation.Key.Labels())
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
