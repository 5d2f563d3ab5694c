package prom

import (
	"context"
	"net/http"
	"slices"

	"github.com/gogo/protobuf/proto"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	"github.com/prometheus/prometheus/storage/remote"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
)

// A readEncoder writes the answer to a remote read in one of its two forms.
type readEncoder interface {
	// series adds to the result of the query of that index. Indexes never go down.
	series(index int, set labels.Labels, run *format.Run) error
	// finish sends the rest of the results of that many queries.
	finish(queries int) error
}

// sentWriter notes whether the status has gone out.
type sentWriter struct {
	http.ResponseWriter
	sent bool
}

func (w *sentWriter) Write(p []byte) (int, error) {
	w.sent = true
	return w.ResponseWriter.Write(p)
}

func (w *sentWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (a *API) serveRead(w http.ResponseWriter, r *http.Request) {
	out := &sentWriter{ResponseWriter: w}
	err := a.read(out, r)
	if err == nil {
		return
	}
	if out.sent {
		// A stream that ends cleanly passes for a whole answer.
		if r.Context().Err() == nil {
			a.options.Logger.Warn("Remote read failed part of the way", "err", err, "sender", httpio.Sender(r))
		}
		panic(http.ErrAbortHandler)
	}
	status, _ := classify(err)
	w.Header().Del("Content-Encoding")
	http.Error(w, err.Error(), status)
}

func (a *API) read(w *sentWriter, r *http.Request) error {
	request, err := decodeRead(w.ResponseWriter, r)
	if err != nil {
		return err
	}
	form, err := remote.NegotiateResponseType(request.AcceptedResponseTypes)
	if err != nil {
		return httpio.BadRequest("%.200v", err)
	}
	return a.options.Budgets.Run(r.Context(), func(ctx context.Context, budget *query.Budget) error {
		w := httpio.QueryWriter(ctx, w, budget)
		reader := reader{API: a, legacy: isLegacyClient(r.UserAgent()), charge: budget.Charge}
		// A stream must be in the order of its labels, which escaping would disturb.
		if form == prompb.ReadRequest_STREAMED_XOR_CHUNKS && !reader.legacy {
			reader.encoder = &chunkEncoder{w: w}
			reader.charge = budget.ChargeSeries
		} else {
			reader.encoder = &sampleEncoder{ctx: ctx, w: w, limits: a.options.Budgets.Limits()}
		}
		for index, q := range request.Queries {
			if err := reader.answer(ctx, index, q); err != nil {
				return err
			}
		}
		return reader.encoder.finish(len(request.Queries))
	})
}

func decodeRead(w http.ResponseWriter, r *http.Request) (*prompb.ReadRequest, error) {
	body, err := httpio.ReadSnappy(w, r)
	if err != nil {
		return nil, err
	}
	defer body.Release()
	if len(body.Bytes) > maxFormBytes {
		return nil, httpio.Errorf(http.StatusRequestEntityTooLarge, "the read request is larger than %d bytes", maxFormBytes)
	}
	var request prompb.ReadRequest
	if err := proto.Unmarshal(body.Bytes, &request); err != nil {
		return nil, httpio.BadRequest("the body is not a valid prometheus.ReadRequest: %v", err)
	}
	return &request, nil
}

// reader answers the queries of one remote read.
type reader struct {
	*API
	encoder readEncoder
	charge  func(series, samples int) error
	legacy  bool
	builder labels.ScratchBuilder
}

func (r *reader) selector(ctx context.Context, q *prompb.Query) (read.Selector, error) {
	matchers, err := remote.FromLabelMatchers(q.Matchers)
	if err != nil {
		return read.Selector{}, httpio.BadRequest("invalid matcher: %.200v", err)
	}
	selector := read.Selector{Start: q.StartTimestampMs, End: q.EndTimestampMs, Matchers: matchers, Charge: r.charge}
	if hints := q.Hints; hints != nil {
		// The query's range is that of the whole expression, and the hints' that of this selector.
		if hints.EndMs != 0 {
			selector.Start = max(selector.Start, hints.StartMs)
			selector.End = min(selector.End, hints.EndMs)
		}
		selector.LabelsOnly = hints.Func == query.LabelsOnly
	}
	if r.legacy {
		selector.Matchers, err = realMatchers(ctx, r.options.DB, selector)
	}
	return selector, err
}

func (r *reader) answer(ctx context.Context, index int, q *prompb.Query) error {
	selector, err := r.selector(ctx, q)
	if err != nil || selector.End < selector.Start {
		return err
	}
	var replicaLabel string
	if r.options.HA != nil {
		selector.Matchers, replicaLabel = r.options.HA().ReadMatchers(selector.Matchers)
	}
	selection, err := r.options.DB.Select(ctx, selector)
	if err != nil {
		return query.StorageError(ctx, err)
	}
	encode := func(m read.Match, run *format.Run) error {
		if r.legacy {
			m.Labels = legacyLabels(m.Labels, &r.builder)
		}
		return r.encoder.series(index, m.Labels, run)
	}
	if selector.LabelsOnly {
		var none format.Run
		for _, m := range selection.Series {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := encode(m, &none); err != nil {
				return err
			}
		}
		return nil
	}
	hasReplicaLabel := func(m read.Match) bool { return m.Labels.Has(replicaLabel) }
	if replicaLabel != "" && slices.ContainsFunc(selection.Series, hasReplicaLabel) {
		err = eachWithoutLabel(ctx, selection, replicaLabel, encode)
	} else {
		err = selection.Each(ctx, encode)
	}
	if err != nil {
		return query.StorageError(ctx, err)
	}
	if warnings := selection.Warnings(); len(warnings) > 0 {
		r.options.Logger.Warn("Remote read, which cannot carry warnings, passed over damaged data",
			"first", warnings[0], "warnings", len(warnings))
	}
	return nil
}
