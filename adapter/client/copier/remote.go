package copier

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/gogo/protobuf/proto"
	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/prompb"
	promstorage "github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/storage/remote"
	"github.com/prometheus/prometheus/tsdb/chunkenc"

	"github.com/promtsd/promtsd/adapter/prom"
	"github.com/promtsd/promtsd/adapter/transfer"
	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/query"
)

const (
	remoteReadPath  = "/api/v1/read"
	remoteWritePath = "/api/v1/write"

	// remoteSamples is all that remote read has. It is a part of its own, so that
	// a window that was copied this way does not pass for one copied whole.
	remoteSamples transfer.Part = "remote"

	notCarried = "NOT copied: exemplars, metric metadata and annotations. " +
		"Any OpenTSDB integers and 4-byte floats became doubles, and seconds became milliseconds."

	// batchBytes is the size of a write request before compression.
	batchBytes = 1 << 20
	// maxReadBytes bounds a frame, or a whole reply that is not streamed.
	maxReadBytes = 1 << 30
)

// remoteReader is the reader of a remote_read endpoint.
type remoteReader struct {
	*endpoint
	matchers []*labels.Matcher
	window   time.Duration
	// streams says that its last reply was streamed.
	streams bool
}

func (e *remoteReader) read(
	ctx context.Context, window copyWindow, visit func(copyEntry), send func(body []byte) error,
) error {
	batch := remoteBatch{send: send}
	var it chunkenc.Iterator
	err := e.eachSeries(ctx, window.span, "", func(series promstorage.Series) error {
		entry := copyEntry{group: labels.StableHash(series.Labels()), describe: series.Labels().String}
		batch.openSeries(series.Labels())
		it = series.Iterator(it)
		for kind := it.Next(); kind != chunkenc.ValNone; kind = it.Next() {
			entry.t = it.AtT()
			entry.value = valueBits(it, kind)
			visit(entry)
			if send == nil {
				continue
			}
			if err := batch.add(it, kind); err != nil {
				return err
			}
		}
		return it.Err()
	})
	if err != nil {
		return err
	}
	return batch.flush()
}

// valueBits leaves out what a store may change in a histogram without changing
// its meaning: empty buckets, the reset hint and the type of a stale marker.
func valueBits(it chunkenc.Iterator, kind chunkenc.ValueType) uint64 {
	if kind == chunkenc.ValFloat {
		_, v := it.At()
		return math.Float64bits(v)
	}
	_, h := it.AtFloatHistogram(nil)
	if value.IsStaleNaN(h.Sum) {
		return value.StaleNaN
	}
	plain := prompb.FromFloatHistogram(0, h.Copy().Compact(0))
	plain.ResetHint = prompb.Histogram_UNKNOWN
	encoded, _ := plain.Marshal() // It cannot fail: no field is required.
	return xxhash.Sum64(encoded)
}

// eachSeries visits the series with samples in span. One may come in several parts.
func (e *remoteReader) eachSeries(
	ctx context.Context, span timeRange, function string, visit func(promstorage.Series) error,
) error {
	matchers, err := remote.ToLabelMatchers(e.matchers)
	if err != nil {
		return retry.Permanent(err)
	}
	message, err := proto.Marshal(&prompb.ReadRequest{
		AcceptedResponseTypes: []prompb.ReadRequest_ResponseType{
			prompb.ReadRequest_STREAMED_XOR_CHUNKS, prompb.ReadRequest_SAMPLES,
		},
		Queries: []*prompb.Query{{
			StartTimestampMs: span.start, EndTimestampMs: span.end, Matchers: matchers,
			Hints: &prompb.ReadHints{StartMs: span.start, EndMs: span.end, Func: function},
		}},
	})
	if err != nil {
		return err
	}
	response, err := e.post(ctx, snappy.Encode(nil, message))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	set, err := e.seriesSet(response, span)
	if err != nil {
		return fmt.Errorf("reading from %s: %w", e.Flag(), err)
	}
	for set.Next() {
		if err := visit(set.At()); err != nil {
			return err
		}
	}
	if err := set.Err(); err != nil {
		return fmt.Errorf("reading from %s: %w", e.Flag(), err)
	}
	return nil
}

func (e *remoteReader) seriesSet(response *http.Response, span timeRange) (promstorage.SeriesSet, error) {
	contentType := response.Header.Get("Content-Type")
	e.streams = strings.HasPrefix(contentType, "application/x-streamed-protobuf")
	if e.streams {
		chunks := remote.NewChunkedReader(response.Body, maxReadBytes, nil)
		return remote.NewChunkedSeriesSet(chunks, response.Body, span.start, span.end, func(error) {}), nil
	}
	if !strings.HasPrefix(contentType, "application/x-protobuf") {
		return nil, retry.Permanent(fmt.Errorf("it answers with %q, so it is not a remote_read endpoint", contentType))
	}
	packed, err := io.ReadAll(io.LimitReader(response.Body, maxReadBytes))
	if err != nil {
		return nil, err
	}
	if size, err := snappy.DecodedLen(packed); err == nil && size > maxReadBytes {
		return nil, retry.Permanent(fmt.Errorf("the reply is larger than %d bytes: shorten --window", maxReadBytes))
	}
	var reply prompb.ReadResponse
	message, err := snappy.Decode(nil, packed)
	if err == nil {
		err = proto.Unmarshal(message, &reply)
	}
	if err != nil || len(reply.Results) != 1 {
		return nil, retry.Permanent(errors.Join(errors.New("the reply is not the answer to one query"), err))
	}
	return remote.FromQueryResult(false, reply.Results[0]), nil
}

// mayHold reports false only if the endpoint has no sample in span. A stream is
// read up to its first sample. An endpoint that would build its whole answer
// first is asked only for labels, which is less exact.
func (e *remoteReader) mayHold(ctx context.Context, span timeRange) (bool, error) {
	found := retry.Permanent(errors.New("found a series"))
	function := query.LabelsOnly
	if e.streams {
		function = ""
	}
	err := e.retry(ctx, func() error {
		return e.eachSeries(ctx, span, function, func(series promstorage.Series) error {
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

// skipEmptyTime crosses empty time in strides that double, so "all time" costs a
// few dozen questions.
func (e *remoteReader) skipEmptyTime(ctx context.Context, span timeRange) (int64, error) {
	start := span.start
	for windows := int64(2); windows > 1 && start <= span.end; {
		end := min(endOfWindows(start, e.window.Milliseconds(), windows), span.end)
		found, err := e.mayHold(ctx, timeRange{start, end})
		if err != nil {
			return 0, err
		}
		if found {
			windows /= 2
		} else {
			start = end + 1
			windows *= 2
		}
	}
	return start, nil
}

// remoteBatch gathers samples into remote write requests.
type remoteBatch struct {
	send    func(body []byte) error
	request []byte
	// series is labelBytes of labels, and then the samples that are not yet in request.
	series     []byte
	labelBytes int
}

func (b *remoteBatch) openSeries(series labels.Labels) {
	b.moveSamples()
	b.series = prom.AppendLabels(b.series[:0], series)
	b.labelBytes = len(b.series)
}

func (b *remoteBatch) add(it chunkenc.Iterator, kind chunkenc.ValueType) (err error) {
	switch kind {
	case chunkenc.ValHistogram:
		err = b.addHistogram(prompb.FromIntHistogram(it.AtHistogram(nil)))
	case chunkenc.ValFloatHistogram:
		err = b.addHistogram(prompb.FromFloatHistogram(it.AtFloatHistogram(nil)))
	default:
		t, v := it.At()
		b.series = prom.AppendSample(b.series, t, v)
	}
	if err != nil || len(b.request)+len(b.series) < batchBytes {
		return err
	}
	return b.flush()
}

func (b *remoteBatch) addHistogram(h prompb.Histogram) error {
	field, err := proto.Marshal(&prompb.TimeSeries{Histograms: []prompb.Histogram{h}})
	b.series = append(b.series, field...)
	return err
}

// moveSamples moves the samples gathered so far, if any, into the request.
func (b *remoteBatch) moveSamples() {
	if len(b.series) > b.labelBytes {
		b.request = wire.Append(b.request, 1, b.series)
		b.series = b.series[:b.labelBytes]
	}
}

func (b *remoteBatch) flush() error {
	b.moveSamples()
	if len(b.request) == 0 {
		return nil
	}
	body := snappy.Encode(nil, b.request)
	b.request = b.request[:0]
	return b.send(body)
}
