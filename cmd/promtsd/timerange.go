package main

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/model"

	"github.com/promtsd/promtsd/adapter/client"
	"github.com/promtsd/promtsd/storage/format"
)

// timeRange is what --start and --end select, in Unix milliseconds, inclusive.
type timeRange struct {
	start, end int64
}

// timeFlags gives a subcommand --start and --end. Left out, they are the first
// and the last instant that can be stored.
func timeFlags(command *kingpin.CmdClause) *timeRange {
	r := &timeRange{end: format.MaxTime}
	now := time.Now()
	command.Flag("start", "The first instant: "+timeForms+". Default: the beginning of time.").
		PlaceHolder("T").SetValue(timeValue{&r.start, now})
	command.Flag("end", "The last instant, in the same forms. Default: the end of time.").
		PlaceHolder("T").SetValue(timeValue{&r.end, now})
	command.Action(func(*kingpin.ParseContext) error {
		if r.start > r.end {
			return errors.New("--start is after --end")
		}
		return nil
	})
	return r
}

// query returns the range as the parameters of Prometheus's HTTP API.
func (r *timeRange) query() url.Values {
	return url.Values{"start": {client.FormatTime(r.start)}, "end": {client.FormatTime(r.end)}}
}

const timeForms = "2026-03-01T12:00:00Z, 2026-03-01 (midnight UTC), Unix seconds or milliseconds, 6h-ago, or now"

type timeValue struct {
	millis *int64
	now    time.Time
}

func (v timeValue) String() string { return client.FormatTime(*v.millis) }

func (v timeValue) Set(text string) (err error) {
	*v.millis, err = parseTime(strings.TrimSpace(text), v.now)
	return err
}

func parseTime(text string, now time.Time) (int64, error) {
	if text == "now" {
		return now.UnixMilli(), nil
	}
	if span, ok := strings.CutSuffix(text, "-ago"); ok {
		if ago, err := model.ParseDuration(span); err == nil {
			return now.Add(-time.Duration(ago)).UnixMilli(), nil
		}
	}
	for _, layout := range []string{time.RFC3339Nano, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UnixMilli(), nil
		}
	}
	// As Unix times these lie in the 1970s, so "delete --start 20260301" would take everything.
	for _, layout := range []string{"2006", "200601", "20060102", "200601021504"} {
		if t, err := time.Parse(layout, text); err == nil && t.Unix() >= 0 && t.UnixMilli() <= format.MaxTime {
			return 0, fmt.Errorf("%s could be a date or a Unix time: write %s, or %[1]s.0 for the Unix time",
				text, t.Format(time.RFC3339))
		}
	}
	if number, err := strconv.ParseFloat(text, 64); err == nil && number >= 0 && number < 1e13 {
		// As in OpenTSDB, what does not fit 32 bits is milliseconds already.
		if number <= math.MaxUint32 {
			number *= 1000
		}
		return int64(math.Round(number)), nil
	}
	return 0, fmt.Errorf("cannot read %q as a time: use %s", text, timeForms)
}

// durationValue is a flag in Prometheus's notation, which has days, weeks and years.
type durationValue time.Duration

func (v *durationValue) String() string { return model.Duration(*v).String() }

func (v *durationValue) Set(text string) error {
	parsed, err := model.ParseDuration(text)
	if err != nil {
		return fmt.Errorf("cannot read %q as a duration: use a whole number and a unit, such as 30s, 5m, 12h, 400d or 2y", text)
	}
	*v = durationValue(parsed)
	return nil
}
