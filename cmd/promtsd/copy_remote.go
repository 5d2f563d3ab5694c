package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/gogo/protobuf/proto"
	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/storage/remote"
	"github.com/prometheus/prometheus/tsdb/chunkenc"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/adapter/prom"
	"github.com/promtsd/promtsd/query"
)

const (
	// copyBatchBytes is the size of a write request before compression.
	copyBatchBytes = 1 << 20
	// maxReadBytes bounds a frame, or a whole reply that is not streamed.
	maxReadBytes = 1 << 30
)

// remoteEnd is a remote_read or remote_write endpoint.
type remoteEnd struct {
	client
	matchers []*prompb.LabelMatcher
	progress *progress
	// What its replies have shown so far.
	answered, streams bool
}

// permanent marks an error that trying again will not cure.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// retry repeats an attempt while the server is in trouble, until the timeout.
// One that has never answered is more likely a mistyped address.
func (e *remoteEnd) retry(ctx context.Context, attempt func() error) error {
	var deadline time.Time
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 10*time.Second) {
		err := attempt()
		if deadline.IsZero() {
			deadline = time.Now().Add(e.timeout)
		}
		_, final := errors.AsType[permanent](err)
		if err == nil || final || !e.answered || isRefusal(err) || ctx.Err() != nil || time.Now().Add(pause).After(deadline) {
			return err
		}
		e.progress.printf("Trying again in %s: %v", pause, err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// isRefusal reports an answer that the same request would get again.
func isRefusal(err error) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && status.Status < http.StatusInternalServerError && status.Status != http.StatusTooManyRequests
}

func (e *remoteEnd) post(ctx context.Context, message []byte, versionHeader string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.base.String(), bytes.NewReader(snappy.Encode(nil, message)))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	request.Header.Set("Content-Encoding", "snappy")
	request.Header.Set("Accept-Encoding", "snappy")
	request.Header.Set(versionHeader, "0.1.0")
	response, err := e.do(request)
	_, hasStatus := errors.AsType[*statusError](err)
	e.answered = e.answered || err == nil || hasStatus
	return response, err
}

// read visits the series with samples in span. One may come in several parts.
func (e *remoteEnd) read(ctx context.Context, span timeRange, function string, visit func(promstorage.Series) error) error {
	message, err := proto.Marshal(&prompb.ReadRequest{
		AcceptedResponseTypes: []prompb.ReadRequest_ResponseType{prompb.ReadRequest_STREAMED_XOR_CHUNKS, prompb.ReadRequest_SAMPLES},
		Queries: []*prompb.Query{{
			StartTimestampMs: span.start, EndTimestampMs: span.end, Matchers: e.matchers,
			Hints: &prompb.ReadHints{StartMs: span.start, EndMs: span.end, Func: function},
		}},
	})
	if err != nil {
		return err
	}
	response, err := e.post(ctx, message, "X-Prometheus-Remote-Read-Version")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	set, err := e.seriesSet(response, span)
	if err != nil {
		return fmt.Errorf("reading from %s: %w", e.flag, err)
	}
	for set.Next() {
		if err := visit(set.At()); err != nil {
			return err
		}
	}
	if err := set.Err(); err != nil {
		return fmt.Errorf("reading from %s: %w", e.flag, err)
	}
	return nil
}

func (e *remoteEnd) seriesSet(response *http.Response, span timeRange) (promstorage.SeriesSet, error) {
	contentType := response.Header.Get("Content-Type")
	if e.streams = strings.HasPrefix(contentType, "application/x-streamed-protobuf"); e.streams {
		return remote.NewChunkedSeriesSet(remote.NewChunkedReader(response.Body, maxReadBytes, nil), response.Body, span.start, span.end, func(error) {}), nil
	}
	if !strings.HasPrefix(contentType, "application/x-protobuf") {
		return nil, permanent{fmt.Errorf("it answers with %q, so it is not a remote_read endpoint", contentType)}
	}
	packed, err := io.ReadAll(io.LimitReader(response.Body, maxReadBytes))
	if err != nil {
		return nil, err
	}
	if size, err := snappy.DecodedLen(packed); err == nil && size > maxReadBytes {
		return nil, permanent{fmt.Errorf("the reply is larger than %d bytes: shorten --window", maxReadBytes)}
	}
	var reply prompb.ReadResponse
	message, err := snappy.Decode(nil, packed)
	if err == nil {
		err = proto.Unmarshal(message, &reply)
	}
	if err != nil || len(reply.Results) != 1 {
		return nil, permanent{errors.Join(errors.New("the reply is not the answer to one query"), err)}
	}
	return remote.FromQueryResult(false, reply.Results[0]), nil
}

// mayHold reports false only if the endpoint has no sample in span. A stream is
// read up to its first sample. An endpoint that would build its whole answer
// first is asked only for labels, which is less exact.
func (e *remoteEnd) mayHold(ctx context.Context, span timeRange) (bool, error) {
	found, function := permanent{errors.New("found a series")}, query.LabelsOnly
	if e.streams {
		function = ""
	}
	err := e.retry(ctx, func() error {
		return e.read(ctx, span, function, func(series promstorage.Series) error {
			if it := series.Iterator(nil); function == "" && it.Next() == chunkenc.ValNone {
				return it.Err()
			}
			return found
		})
	})
	// A refusal may only mean too many series. If not, it will come again.
	if errors.Is(err, found) || isRefusal(err) {
		return true, nil
	}
	return false, err
}

// copyBatch gathers samples into write requests. One is sent while the next is
// gathered, and never two at once, since some targets insist on order.
type copyBatch struct {
	ctx             context.Context
	job             *copier
	request, series []byte
	iterator        chunkenc.Iterator
	sending         chan error // nil if no request is in flight
	failed          error
}

func (c *copier) newBatch(ctx context.Context) *copyBatch { return &copyBatch{ctx: ctx, job: c} }

// add queues the samples of a series, and counts them in sum.
func (b *copyBatch) add(series promstorage.Series, sum *digest) error {
	b.series = prom.AppendLabels(b.series[:0], series.Labels())
	labelBytes, seed := len(b.series), labels.StableHash(series.Labels())
	b.iterator = series.Iterator(b.iterator)
	for kind := b.iterator.Next(); kind != chunkenc.ValNone && b.failed == nil; kind = b.iterator.Next() {
		sum.add(seed, b.iterator, kind)
		if err := b.addSample(kind); err != nil {
			return err
		}
		if len(b.request)+len(b.series) >= copyBatchBytes {
			b.closeSeries(labelBytes)
			b.send()
		}
	}
	b.closeSeries(labelBytes)
	return errors.Join(b.failed, b.iterator.Err())
}

func (b *copyBatch) addSample(kind chunkenc.ValueType) error {
	var h prompb.Histogram
	switch kind {
	case chunkenc.ValHistogram:
		h = prompb.FromIntHistogram(b.iterator.AtHistogram(nil))
	case chunkenc.ValFloatHistogram:
		h = prompb.FromFloatHistogram(b.iterator.AtFloatHistogram(nil))
	default:
		t, v := b.iterator.At()
		b.series = prom.AppendSample(b.series, t, v)
		return nil
	}
	field, err := proto.Marshal(&prompb.TimeSeries{Histograms: []prompb.Histogram{h}})
	b.series = append(b.series, field...)
	return err
}

// closeSeries moves the samples gathered so far, if any, into the request.
func (b *copyBatch) closeSeries(labelBytes int) {
	if len(b.series) > labelBytes {
		b.request = protowire.AppendBytes(protowire.AppendTag(b.request, 1, protowire.BytesType), b.series)
		b.series = b.series[:labelBytes]
	}
}

func (b *copyBatch) wait() {
	if b.sending != nil {
		b.failed, b.sending = <-b.sending, nil
	}
}

func (b *copyBatch) send() {
	if b.wait(); b.failed != nil || len(b.request) == 0 {
		return
	}
	request, sending := b.request, make(chan error, 1)
	b.request, b.sending = make([]byte, 0, cap(request)), sending
	go func() { sending <- b.job.write(b.ctx, request) }()
}

// finish sends the last request if asked to, and waits for the target.
func (b *copyBatch) finish(sendRest bool) error {
	if sendRest {
		b.send()
	}
	b.wait()
	return b.failed
}

// write sends one request. A 400 does not end the copy: the rest of the request
// may have been stored, or all of it before an interruption. Verifying tells.
func (c *copier) write(ctx context.Context, request []byte) error {
	err := c.target.retry(ctx, func() error {
		response, err := c.target.post(ctx, request, "X-Prometheus-Remote-Write-Version")
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	if status, ok := errors.AsType[*statusError](err); !ok || status.Status != http.StatusBadRequest {
		return err
	}
	if c.refused++; c.refused <= maxFaultsShown {
		c.progress.printf("%v", err)
	}
	return nil
}
