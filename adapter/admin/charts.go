package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/go-analyze/charts"
	"github.com/prometheus/common/model"

	"github.com/promtsd/promtsd/adapter/httpio"
)

// healthCharts are empty until there are readings enough for a line.
type healthCharts struct {
	Ingest   Chart `json:"ingest"`
	FlushLag Chart `json:"flush_lag"`
	Storage  Chart `json:"storage"`
}

func (a *API) charts(r *http.Request) (reply healthCharts, err error) {
	c, err := canvasFor(r)
	readings := a.history.all()
	if err != nil || len(readings) < 3 {
		return reply, err
	}
	var (
		times                     []time.Time
		written, refused, lag, up []float64
	)
	for i, reading := range readings[1:] {
		// Half a minute evens out the usual scrape intervals.
		writtenRate, refusedRate := rates(readings, i+1, 30*time.Second)
		times = append(times, reading.at)
		written = append(written, writtenRate)
		refused = append(refused, refusedRate)
		lag = append(lag, reading.flushLag.Seconds())
		up = append(up, 0)
		if reading.up {
			up[i] = 1
		}
	}
	var errs [3]error
	ingest := []line{{"written", blue, written}}
	if slices.Max(refused) > 0 {
		ingest = append(ingest, line{"refused", red, refused})
	}
	reply.Ingest, errs[0] = c.plot(times, ingest, fromZero(max(slices.Max(written), slices.Max(refused)), compact))
	reply.FlushLag, errs[1] = c.plot(times, []line{{"flush lag", amber, lag}},
		fromZero(slices.Max(lag), func(v float64) string { return compact(v) + " s" }))
	reply.Storage, errs[2] = c.plot(times, []line{{"storage", green, up}},
		charts.YAxisOption{Min: new(0.0), Max: new(1.0), LabelCount: 2, Labels: []string{"down", "up"}})
	return reply, errors.Join(errs[:]...)
}

// fromZero returns an axis of three round labels that reaches above highest.
func fromZero(highest float64, format charts.ValueFormatter) charts.YAxisOption {
	return charts.YAxisOption{Min: new(0.0), Max: new(float64(roundAbove(int(highest)))), LabelCount: 3, ValueFormatter: format}
}

const graphSteps = 240

// graph draws the parameter query, in PromQL, over the last seconds.
func (a *API) graph(r *http.Request) (Chart, error) {
	c, err := canvasFor(r)
	if err != nil {
		return Chart{}, err
	}
	seconds, err := intParameter(r, "seconds", 3600, 60, 10*365*24*3600)
	if err != nil {
		return Chart{}, err
	}
	palette := []string{blue, amber, green, red, "#8b5cf6", "#06b6d4", "#ec4899", "#84cc16", "#b45309", "#64748b"}
	step := time.Duration(seconds/graphSteps+min(1, seconds%graphSteps)) * time.Second
	end := time.Now().Truncate(time.Second).Add(time.Second)
	times := make([]time.Time, time.Duration(seconds)*time.Second/step+1)
	for i := range times {
		times[i] = end.Add(-time.Duration(len(times)-1-i) * step)
	}
	matrix, err := a.queryRange(r, times, len(palette)+1)
	if err != nil {
		return Chart{}, err
	}
	note := ""
	if len(matrix) > len(palette) {
		matrix = matrix[:len(palette)]
		note = fmt.Sprintf("Only the first %d series are drawn. Try sum by () or topk().", len(palette))
	}
	var lines []line
	for i, series := range matrix {
		values := slices.Repeat([]float64{math.NaN()}, len(times))
		for _, sample := range series.Values {
			values[sample.Timestamp.Time().Sub(times[0])/step] = float64(sample.Value)
		}
		if slices.ContainsFunc(values, drawable) {
			lines = append(lines, line{series.Metric.String(), palette[i], values})
		}
	}
	if len(lines) == 0 {
		return Chart{Note: "The query has no number to draw in this range."}, nil
	}
	chart, err := c.plot(times, lines, charts.YAxisOption{})
	chart.Note = note
	return chart, err
}

// queryRange calls our own Prometheus API, so that the graph shows just what
// Grafana would get, under the same budgets.
func (a *API) queryRange(r *http.Request, times []time.Time, limit int) (model.Matrix, error) {
	parameters := url.Values{
		"query": {r.FormValue("query")}, "limit": {strconv.Itoa(limit)},
		"start": {times[0].UTC().Format(time.RFC3339)}, "end": {times[len(times)-1].UTC().Format(time.RFC3339)},
		"step": {model.Duration(times[1].Sub(times[0])).String()},
	}
	target := "/api/v1/query_range?" + parameters.Encode()
	request, err := http.NewRequestWithContext(r.Context(), http.MethodGet, target, http.NoBody)
	if err != nil {
		return nil, err
	}
	response := &recorder{header: http.Header{}}
	a.options.PromQL.ServeHTTP(response, request)
	var reply Reply[struct{ Result model.Matrix }]
	if err := json.Unmarshal(response.Bytes(), &reply); err != nil {
		return nil, err
	}
	if reply.Error != "" {
		return nil, &httpio.Error{Status: response.status, Message: reply.Error}
	}
	return reply.Data.Result, nil
}

// recorder keeps a reply in memory.
type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header    { return r.header }
func (r *recorder) WriteHeader(status int) { r.status = status }
