package opentsdb

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdhttp"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage/uid"
)

func (a *API) query(w http.ResponseWriter, r *http.Request) error {
	request, err := a.readQuery(w, r)
	if err != nil {
		return err
	}
	if request.Delete {
		if err := a.requireAdmin("Deleting data"); err != nil {
			return err
		}
	}
	return a.runQuery(w, r, request, func(ctx context.Context, w http.ResponseWriter, reply *tsdquery.Reply) error {
		return reply.WriteJSON(ctx, tsdhttp.StartJSON(w, http.StatusOK))
	})
}

func (a *API) readQuery(w http.ResponseWriter, r *http.Request) (*tsdquery.Request, error) {
	if r.Method == http.MethodPost {
		return readPostedQuery(w, r)
	}
	request, err := a.parseQueryParams(r)
	if err != nil || r.Method != http.MethodDelete {
		return request, err
	}
	if r.ContentLength != 0 {
		return nil, tsdhttp.BadRequest(`Nothing was deleted: a DELETE does not read its body, so POST that with "delete":true`)
	}
	request.Delete = true
	return request, tsdquery.CheckDeletionParams(r.Form)
}

func readPostedQuery(w http.ResponseWriter, r *http.Request) (*tsdquery.Request, error) {
	var body json.RawMessage
	err := tsdhttp.ReadJSON(w, r, &body)
	if err != nil {
		return nil, err
	}
	request := &tsdquery.Request{Arrays: r.Form.Has("arrays")}
	err = json.Unmarshal(body, request)
	if err != nil {
		return nil, tsdhttp.BadJSON(err)
	}
	if request.Delete {
		return request, tsdquery.CheckDeletionJSON(body, r.Form)
	}
	return request, nil
}

// graph serves the one form of /q that is not a picture, which check_tsd uses.
func (a *API) graph(w http.ResponseWriter, r *http.Request) error {
	if !r.Form.Has("ascii") {
		return tsdhttp.NotSupported("/q without the parameter ascii")
	}
	request, err := a.parseQueryParams(r)
	if err != nil {
		return err
	}
	return a.runQuery(w, r, request, func(ctx context.Context, w http.ResponseWriter, reply *tsdquery.Reply) error {
		w.Header().Set("Content-Type", "text/plain; charset=UTF-8")
		return reply.WriteText(ctx, w, a.options.DB.Alphabet().Escape)
	})
}

func (a *API) parseQueryParams(r *http.Request) (*tsdquery.Request, error) {
	var lookupErr error
	request, err := tsdquery.ParseParams(r.Form, func(name string) bool {
		if r.Method == http.MethodDelete {
			return true // Reading an option would delete "up" for an unknown "rate5m:up".
		}
		if lookupErr != nil {
			return false
		}
		var ids []uint64
		ids, lookupErr = a.options.DB.UIDs().Lookup(r.Context(), uid.Metric, []string{name})
		return lookupErr == nil && ids[0] != 0
	})
	if lookupErr != nil {
		return nil, lookupErr
	}
	return request, err
}

// maxWarningHeaders keeps the headers of a reply within what proxies accept.
const maxWarningHeaders = 5

// replyWriter writes the reply to a query in one format.
type replyWriter func(context.Context, http.ResponseWriter, *tsdquery.Reply) error

func (a *API) runQuery(w http.ResponseWriter, r *http.Request, request *tsdquery.Request, write replyWriter) error {
	return a.options.Budgets.Run(r.Context(), func(ctx context.Context, budget *query.Budget) error {
		reply, err := a.options.Engine.Run(ctx, budget, request)
		if err != nil {
			return err
		}
		// Also as headers, since a reply may have no element to carry them.
		warnings := reply.Warnings()
		for _, warning := range warnings[:min(len(warnings), maxWarningHeaders)] {
			w.Header().Add("Warning", "199 promtsd "+strconv.QuoteToASCII(warning))
		}
		if err := write(ctx, httpio.QueryWriter(ctx, w, budget), reply); err != nil {
			// The client has left, or the query's time or memory is up. The status has gone
			// out, so only a broken connection keeps the part from passing for the whole.
			panic(http.ErrAbortHandler)
		}
		return nil
	})
}

// lastPoint is an element of the reply of /api/query/last.
type lastPoint struct {
	Metric    string            `json:"metric,omitempty"`
	Timestamp int64             `json:"timestamp"`
	Value     string            `json:"value"`
	Tags      map[string]string `json:"tags,omitzero"`
	TSUID     string            `json:"tsuid"`
}

type lastRequest struct {
	Queries  []tsdquery.LastQuery `json:"queries"`
	BackScan tsdquery.Integer     `json:"backScan"`
	Resolve  tsdquery.Flag        `json:"resolveNames"`
}

func (a *API) last(w http.ResponseWriter, r *http.Request) error {
	var request lastRequest
	if err := tsdhttp.ReadRequest(w, r, &request, (*lastRequest).parseParams); err != nil {
		return err
	}
	if len(request.Queries) == 0 {
		return tsdhttp.BadRequest("Missing sub queries")
	}
	if request.BackScan < 0 {
		return tsdhttp.BadRequest("Backscan must be zero or a positive number")
	}
	return a.options.Budgets.Run(r.Context(), func(ctx context.Context, budget *query.Budget) error {
		reply := []lastPoint{}
		for _, q := range request.Queries {
			points, err := a.options.Engine.LastPoints(ctx, budget, q, int(request.BackScan))
			if err != nil {
				return err
			}
			for _, p := range points {
				item := lastPoint{
					Timestamp: p.Point.T, Value: string(tsdquery.AppendValue(nil, p.Point)), TSUID: tsdquery.FormatTSUID(p.ID),
				}
				if request.Resolve {
					item.Metric, item.Tags = metricAndTags(p.Labels)
				}
				reply = append(reply, item)
			}
		}
		return tsdhttp.WriteJSON(httpio.QueryWriter(ctx, w, budget), http.StatusOK, reply)
	})
}

func (l *lastRequest) parseParams(r *http.Request) error {
	backScan, err := tsdhttp.IntParam(r.Form, "back_scan", 0)
	if err != nil {
		return err
	}
	l.BackScan = tsdquery.Integer(backScan)
	l.Resolve = tsdquery.Flag(r.Form.Has("resolve"))
	for _, text := range r.Form["timeseries"] {
		metric, sets, err := tsdquery.SplitSeries(text)
		if err != nil {
			return err
		}
		q := tsdquery.LastQuery{Metric: metric, Tags: map[string]tsdquery.Text{}}
		for _, pair := range slices.Concat(sets...) {
			q.Tags[pair.Key] = tsdquery.Text(pair.Value)
		}
		l.Queries = append(l.Queries, q)
	}
	for _, text := range r.Form["tsuids"] {
		l.Queries = append(l.Queries, tsdquery.LastQuery{TSUIDs: strings.Split(text, ",")})
	}
	return nil
}

func metricAndTags(series labels.Labels) (string, map[string]string) {
	tags := series.Map()
	delete(tags, model.MetricNameLabel)
	return series.Get(model.MetricNameLabel), tags
}
