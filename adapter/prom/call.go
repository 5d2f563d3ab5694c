package prom

import (
	"context"
	"errors"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/query"
)

const (
	maxFormBytes = 2 << 20
	// Times are clamped to this many milliseconds either side of 1970: far
	// beyond any sample, and far from overflow.
	maxMillis = 1 << 52

	statusClientLeft = 499
)

// An endpoint answers a call of the HTTP API. It writes to the call's reply only
// once nothing can fail any more.
type endpoint func(ctx context.Context, c *call) error

// call is one request to the HTTP API. Its methods that read a parameter
// remember the first fault in err, for the endpoint to check once.
type call struct {
	*reply
	request *http.Request
	source  query.Source
	err     error
}

func (a *API) handler(answer endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := call{reply: a.replies.Get().(*reply), request: r}
		c.begin(w)
		err := parseForm(w, r)
		if err == nil {
			err = answer(r.Context(), &c)
		}
		if err != nil {
			c.fail(err)
		}
		worthPooling := c.end()
		if worthPooling {
			a.replies.Put(c.reply)
		}
	}
}

func parseForm(w http.ResponseWriter, r *http.Request) error {
	if err := httpio.Charge(r, maxFormBytes); err != nil {
		return err
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	err := r.ParseForm()
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return httpio.Errorf(http.StatusRequestEntityTooLarge, "the form is larger than %d bytes", maxFormBytes)
	}
	if err != nil {
		return httpio.BadRequest("the form is not valid: %v", err)
	}
	return nil
}

// budgeted runs an endpoint in its turn, under its budget and the timeout that
// the client asked for.
func (a *API) budgeted(answer endpoint) endpoint {
	return func(ctx context.Context, c *call) error {
		timeout := c.duration("timeout")
		if c.err != nil {
			return c.err
		}
		if timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		// The end of the reply is written after the query's context has ended.
		w := c.w
		defer func() { c.w = w }()
		return a.options.Budgets.Run(ctx, func(ctx context.Context, budget *query.Budget) error {
			c.w = httpio.QueryWriter(ctx, w, budget)
			c.source = query.Source{DB: a.options.DB, Charge: budget.Charge}
			// A client that names a lookback gets it for every series.
			if a.options.Lookback != nil && c.duration("lookback_delta") == 0 {
				c.source.Lookback = a.options.Lookback()
			}
			return answer(ctx, c)
		})
	}
}

// classify returns the status and Prometheus's type for the error of a read.
// A fault of storage gets 503, since Grafana shows the text of no other 5xx.
func classify(err error) (status int, errorType string) {
	if stated, ok := errors.AsType[*httpio.Error](err); ok {
		if stated.Status >= http.StatusInternalServerError {
			return stated.Status, "unavailable"
		}
		return stated.Status, "bad_data"
	}
	over, isOver := errors.AsType[*query.BudgetError](err)
	_, timedOut := errors.AsType[promql.ErrQueryTimeout](err)
	_, canceled := errors.AsType[promql.ErrQueryCanceled](err)
	_, fault := errors.AsType[promql.ErrStorage](err)
	switch {
	case timedOut, isOver && over.Temporary(), errors.Is(err, context.DeadlineExceeded):
		return http.StatusServiceUnavailable, "timeout"
	case canceled, errors.Is(err, context.Canceled):
		return statusClientLeft, "canceled"
	case fault:
		return http.StatusServiceUnavailable, "unavailable"
	}
	return http.StatusUnprocessableEntity, "execution"
}

func (c *call) invalid(name, format string, args ...any) {
	if c.err == nil {
		c.err = httpio.BadRequest("invalid parameter %q: "+format, append([]any{name}, args...)...)
	}
}

func (c *call) parameter(name string) string { return c.request.Form.Get(name) }

func (c *call) require(names ...string) {
	for _, name := range names {
		if c.parameter(name) == "" {
			c.invalid(name, "it is missing")
		}
	}
}

// time reads Unix seconds or RFC 3339, as milliseconds.
func (c *call) time(name string, absent int64) int64 {
	text := c.parameter(name)
	switch text {
	case "":
		return absent
	case "-292273086-05-16T16:47:06Z": // Prometheus's own clients send these for "all time".
		return -maxMillis
	case "292277025-08-18T07:12:54.999999999Z":
		return maxMillis
	}
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(seconds) {
		return int64(min(max(math.Round(seconds*1000), -maxMillis), maxMillis))
	}
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		c.invalid(name, "%.100q is neither Unix seconds nor an RFC 3339 time", text)
	}
	return t.UnixMilli()
}

// span reads start and end. Left out, they mean all time.
func (c *call) span() (start, end int64) {
	start = c.time("start", -maxMillis)
	end = c.time("end", maxMillis)
	if end < start {
		c.invalid("end", "it is before the start")
	}
	return start, end
}

// duration reads seconds or a duration such as 5m. Left out, it is 0.
func (c *call) duration(name string) time.Duration {
	text := c.parameter(name)
	if text == "" {
		return 0
	}
	const maxSeconds = math.MaxInt64 / float64(time.Second)
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 && seconds < maxSeconds {
		return time.Duration(math.Round(seconds * float64(time.Second)))
	}
	d, err := model.ParseDuration(text)
	if err != nil {
		c.invalid(name, "%.100q is not a duration", text)
	}
	return time.Duration(d)
}

// flag reads true or false. Left out it is false, and named with no value it is true.
func (c *call) flag(name string) bool {
	text := c.parameter(name)
	if text == "" {
		return c.request.Form.Has(name)
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		c.invalid(name, "it must be true or false")
	}
	return value
}

// limit reads the most results wanted. Left out or 0, there is no limit.
func (c *call) limit() int {
	text := c.parameter("limit")
	if text == "" {
		return math.MaxInt
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 0 {
		c.invalid("limit", "%.100q is not a whole number from 0 up", text)
	}
	if limit <= 0 {
		return math.MaxInt
	}
	return limit
}

// selectors reads match[].
func (c *call) selectors(engine *query.Engine) [][]*labels.Matcher {
	var selectors [][]*labels.Matcher
	for _, text := range c.request.Form["match[]"] {
		matchers, err := engine.ParseSelector(text)
		if err != nil {
			c.invalid("match[]", "%v", err)
		}
		selectors = append(selectors, matchers)
	}
	return selectors
}
