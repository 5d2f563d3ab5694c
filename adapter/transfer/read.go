package transfer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/translate"
)

// ParseMatch reads the selector of a read.
func ParseMatch(match string) ([]*labels.Matcher, error) {
	return parser.NewParser(parser.Options{EnableUnquotedUTF8Names: true}).ParseMetricSelector(match)
}

func selectorOf(r *http.Request) (read.Selector, error) {
	form := r.URL.Query()
	matchers, err := ParseMatch(form.Get("match"))
	if err != nil {
		return read.Selector{}, httpio.Errorf(http.StatusBadRequest, "match: %.200v", err)
	}
	start, startErr := strconv.ParseInt(form.Get("start"), 10, 64)
	end, endErr := strconv.ParseInt(form.Get("end"), 10, 64)
	if startErr != nil || endErr != nil || start < 0 || start > end || end > format.MaxTime {
		const message = "start and end must be milliseconds from 0 to %d, in that order"
		return read.Selector{}, httpio.Errorf(http.StatusBadRequest, message, format.MaxTime)
	}
	return read.Selector{Start: start, End: end, Matchers: matchers}, nil
}

func failRead(w http.ResponseWriter, err error) {
	status := httpio.WriteStatus(err)
	over, isOver := errors.AsType[*query.BudgetError](err)
	if isOver && !over.Temporary() {
		status = http.StatusUnprocessableEntity
	}
	http.Error(w, err.Error(), status)
}

func (a *API) serveSkip(w http.ResponseWriter, r *http.Request) {
	selector, err := selectorOf(r)
	if err != nil {
		failRead(w, err)
		return
	}
	var next int64
	err = a.budgets.Run(r.Context(), func(ctx context.Context, _ *query.Budget) (err error) {
		next, err = a.db.SkipEmptyTime(ctx, selector)
		return err
	})
	if err != nil {
		failRead(w, err)
		return
	}
	_, _ = fmt.Fprintln(w, next) // It fails only when the client has left.
}

// serveRead takes a query's turn, but not its time limit: it holds little memory,
// goes at the pace of the target, and ends when the client leaves.
func (a *API) serveRead(w http.ResponseWriter, r *http.Request) {
	selector, err := selectorOf(r)
	if err != nil {
		failRead(w, err)
		return
	}
	frames := &frameWriter{w: w, lastSent: time.Now()}
	err = a.budgets.Stream(r.Context(), func(ctx context.Context, budget *query.Budget) error {
		selector.Charge = budget.ChargeSeries
		frames.w = httpio.QueryWriter(ctx, w, budget)
		return a.read(ctx, Part(r.URL.Query().Get("part")), selector, frames)
	})
	frames.w = w
	if err != nil && !frames.started {
		failRead(w, err)
		return
	}
	_ = frames.end(err) // It fails only when the client has left.
}

func (a *API) read(ctx context.Context, part Part, selector read.Selector, frames *frameWriter) error {
	batches := &encoder{send: frames.batch}
	var err error
	switch part {
	case Points:
		err = a.readPoints(ctx, selector, batches, frames)
	case Annotations:
		err = a.db.Annotations().Each(ctx, selector, annotation.Visitor{
			Found: func(series read.Match, note annotation.Annotation) error {
				return batches.addAnnotation(series.Labels, note)
			},
			Damaged: frames.warn,
			Scanned: frames.keepAlive,
		})
	case Metadata:
		err = a.readMetadata(ctx, selector, batches)
	default:
		err = httpio.Errorf(http.StatusBadRequest, "part must be %s, %s or %s", Points, Annotations, Metadata)
	}
	if err != nil {
		return err
	}
	return batches.flush()
}

func (a *API) readPoints(ctx context.Context, selector read.Selector, batches *encoder, frames *frameWriter) error {
	selection, err := a.db.Select(ctx, selector)
	if err != nil {
		return err
	}
	err = selection.EachWithExemplars(ctx, func(series read.Match, run *format.Run) error {
		return batches.addPoints(series.Labels, run)
	})
	if err != nil {
		return err
	}
	for _, warning := range selection.Warnings() {
		if err := frames.warn(warning); err != nil {
			return err
		}
	}
	return nil
}

// familySuffixes turn the name of a family into those of its series.
var familySuffixes = []string{"", "_total", "_bucket", "_sum", "_count", "_created", "_info", "_gsum", "_gcount"}

func (a *API) readMetadata(ctx context.Context, selector read.Selector, batches *encoder) error {
	name, _ := translate.Conditions(selector.Matchers)
	return a.db.Metadata().Each(ctx, func(m metadata.Metadata) error {
		if !slices.ContainsFunc(familySuffixes, func(suffix string) bool { return name.Accepts(m.Family + suffix) }) {
			return nil
		}
		return batches.addMetadata(m)
	})
}
