package manage

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/promtsd/promtsd/adapter/opentsdb/tsdhttp"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
)

// export streams series in OpenTSDB's text format, each in time order.
func (a *API) export(w http.ResponseWriter, r *http.Request) error {
	selector, err := a.exportSelector(r.Form)
	if err != nil {
		return err
	}
	return a.stream(w, r, "text/plain; charset=UTF-8", func(ctx context.Context, out *bufio.Writer, budget *query.Budget) error {
		selector.Charge = budget.ChargeSeries
		selection, err := a.options.DB.Select(ctx, selector)
		if err != nil {
			return err
		}
		lines := tsdtext.NewWriter(out, a.options.DB.Alphabet())
		err = selection.Each(ctx, func(series read.Match, run *format.Run) error {
			return lines.Write(series.Labels, run.Points)
		})
		if err != nil {
			return err
		}
		return whyIncomplete(selection.Warnings(), lines)
	})
}

func (a *API) exportSelector(params url.Values) (read.Selector, error) {
	matchers, err := a.options.ParseSelector(tsdquery.Last(params, "match"))
	if err != nil {
		return read.Selector{}, tsdhttp.BadRequest("%v", err)
	}
	start, err := timeParam(params, "start", 0)
	if err != nil {
		return read.Selector{}, err
	}
	end, err := timeParam(params, "end", format.MaxTime)
	return read.Selector{Start: start, End: end, Matchers: matchers}, err
}

func timeParam(params url.Values, name string, fallback int64) (millis int64, err error) {
	text := tsdquery.Last(params, name)
	if text == "" {
		return fallback, nil
	}
	return tsdquery.ParseTime(text, time.Now())
}

// maxExportWarnings keeps the end of an export readable.
const maxExportWarnings = 5

// whyIncomplete returns nil if neither storage nor the text format left anything out.
func whyIncomplete(warnings []string, lines *tsdtext.Writer) error {
	faults := warnings[:min(len(warnings), maxExportWarnings)]
	if count, example := lines.LeftOut(); count > 0 {
		const message = "the text format cannot hold %d of the samples (NaN, infinities, native histograms, " +
			"milliseconds before 1970-02-20, or stored names with a blank or '='), such as %s; promtsd copy moves them all"
		faults = append(faults, fmt.Sprintf(message, count, example))
	}
	if len(faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(faults, "; "))
}
