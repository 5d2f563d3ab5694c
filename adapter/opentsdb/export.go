package opentsdb

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/translate"
)

// export streams series in OpenTSDB's text format, each in time order.
func (a *API) export(w http.ResponseWriter, r *http.Request) error {
	matchers, err := query.NewEngine(query.EngineOptions(query.Limits{}, a.options.Logger), 0).ParseSelector(tsdquery.Last(r.Form, "match"))
	if err != nil {
		return badRequest("%v", err)
	}
	selector := read.Selector{End: format.MaxTime, Matchers: matchers}
	for name, bound := range map[string]*int64{"start": &selector.Start, "end": &selector.End} {
		if text := tsdquery.Last(r.Form, name); text != "" {
			if *bound, err = tsdquery.ParseTime(text, time.Now()); err != nil {
				return err
			}
		}
	}
	return a.stream(w, r, "text/plain; charset=UTF-8", func(ctx context.Context, out *bufio.Writer, budget *query.Budget) error {
		selector.Charge = budget.ChargeSeries
		selection, err := a.options.DB.Select(ctx, selector)
		if err != nil {
			return err
		}
		lines := lineWriter{out: out, alphabet: a.options.DB.Alphabet()}
		if err := selection.Each(ctx, lines.write); err != nil {
			return err
		}
		faults := selection.Warnings()
		faults = faults[:min(len(faults), maxWarningHeaders)]
		if lines.leftOut > 0 {
			faults = append(faults, fmt.Sprintf("the text format cannot hold %d of the samples (NaN, infinities, native histograms, "+
				"milliseconds before 1970-02-20, or stored names with a blank or '='), such as %s; promtsd copy moves them all", lines.leftOut, lines.example))
		}
		if len(faults) > 0 {
			return errors.New(strings.Join(faults, "; "))
		}
		return nil
	})
}

// lineWriter writes series so that stock's import can read every line.
type lineWriter struct {
	out      *bufio.Writer
	alphabet translate.Alphabet
	leftOut  int
	example  string
}

func (l *lineWriter) write(match read.Match, run *format.Run) error {
	metric, tags, spelt := l.spell(match.Labels)
	for _, p := range run.Points {
		if p.Kind == format.Double && p.Bits == value.StaleNaN {
			continue // A marker, not a value.
		}
		timestamp := p.T
		if p.Origin == format.Seconds || p.T <= maxSeconds {
			timestamp /= 1000
		}
		if !spelt || !tsdquery.IsFinite(p) || p.T == 0 || p.T <= maxSeconds && p.T%1000 != 0 {
			if l.leftOut++; l.example == "" {
				l.example = fmt.Sprintf("%s at %d", excerpt(match.Labels.String()), p.T)
			}
			continue
		}
		line := strconv.AppendInt(append(l.out.AvailableBuffer(), metric...), timestamp, 10)
		if _, err := l.out.Write(append(tsdquery.AppendValue(append(line, ' '), p), tags...)); err != nil {
			return err
		}
	}
	return nil
}

// spell returns what comes before the timestamp and after the value, and
// whether it reads back. A site's special characters can keep it from that.
func (l *lineWriter) spell(series labels.Labels) (before, after string, ok bool) {
	metric, tags := translate.ToTags(series)
	before = l.alphabet.Escape(metric)
	ok = !strings.ContainsAny(before, " \t\r\n")
	for _, tag := range tags {
		key, value := l.alphabet.Escape(tag.Key), l.alphabet.Escape(tag.Value)
		ok = ok && !strings.ContainsAny(key+value, " \t\r\n=")
		after += " " + key + "=" + value
	}
	return before + " ", after + "\n", ok
}
