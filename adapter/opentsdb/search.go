package opentsdb

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdhttp"
	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// defaultResults is how many a suggestion or a look-up returns unless told.
const defaultResults = 25

func (a *API) suggest(w http.ResponseWriter, r *http.Request) error {
	maxResults, err := tsdhttp.IntParam(r.Form, "max", defaultResults)
	request := struct {
		Type string           `json:"type"`
		Q    tsdquery.Text    `json:"q"`
		Max  tsdquery.Integer `json:"max"`
	}{tsdquery.Last(r.Form, "type"), tsdquery.Text(tsdquery.Last(r.Form, "q")), tsdquery.Integer(maxResults)}
	if r.Method == http.MethodPost {
		err = tsdhttp.ReadJSON(w, r, &request)
	}
	kind, known := uid.ParseKind(request.Type)
	switch {
	case err != nil:
		return err
	case request.Type == "":
		return tsdhttp.BadRequest("Missing parameter <code>type</code>")
	case !known:
		return tsdhttp.BadRequest("Invalid 'type' parameter:%s", request.Type)
	case request.Max < 1:
		return tsdhttp.BadRequest("The parameter 'max' must be greater than 0")
	}
	return a.options.Budgets.Run(r.Context(), func(ctx context.Context, budget *query.Budget) error {
		names := []string{}
		var overdrawn error
		err := a.options.DB.UIDs().Search(ctx, kind, string(request.Q), func(name string, _ uint64) bool {
			if kind != uid.TagKey || name != translate.PlaceholderKey {
				names = append(names, name)
			}
			chargeErr := budget.Charge(0, len(name))
			holdErr := memlimit.Hold(ctx, replyCopies*len(name))
			overdrawn = errors.Join(chargeErr, holdErr)
			return overdrawn == nil && len(names) < int(request.Max)
		})
		if err := errors.Join(err, overdrawn); err != nil {
			return err
		}
		slices.Sort(names)
		return tsdhttp.WriteJSON(httpio.QueryWriter(ctx, w, budget), http.StatusOK, names)
	})
}

// replyCopies is how often a name is in memory while a whole reply is encoded.
const replyCopies = 4

type lookupRequest struct {
	Metric string           `json:"metric"`
	Tags   []tsdquery.Pair  `json:"tags,omitzero"`
	Limit  tsdquery.Integer `json:"limit"`
}

type lookupReply struct {
	Type string `json:"type"`
	lookupRequest
	Time         float64        `json:"time"`
	Results      []lookupResult `json:"results"`
	StartIndex   int            `json:"startIndex"`
	TotalResults int            `json:"totalResults"`
}

type lookupResult struct {
	TSUID  string            `json:"tsuid"`
	Metric string            `json:"metric"`
	Tags   map[string]string `json:"tags"`
}

func (a *API) lookup(w http.ResponseWriter, r *http.Request) error {
	began := time.Now()
	request := lookupRequest{Limit: defaultResults}
	if err := tsdhttp.ReadRequest(w, r, &request, (*lookupRequest).parseParams); err != nil {
		return err
	}
	if request.Metric == "" && len(request.Tags) == 0 {
		return tsdhttp.BadRequest("Missing metric and tags. Please supply at least one value.")
	}
	return a.options.Budgets.Run(r.Context(), func(ctx context.Context, budget *query.Budget) error {
		matches, err := a.options.Engine.Lookup(ctx, budget, request.Metric, request.Tags, max(0, int(request.Limit)))
		if refusal, ok := errors.AsType[*tsdquery.RequestError](err); ok && refusal.UnknownName {
			return &tsdhttp.Error{
				Code: http.StatusNotFound, Message: "Unable to resolve one or more names", Details: refusal.Message,
			}
		}
		if err != nil {
			return err
		}
		for _, match := range matches {
			if err := memlimit.Hold(ctx, replyCopies*int(match.Labels.ByteSize())); err != nil {
				return err
			}
		}
		reply := lookupReply{
			Type: "LOOKUP", lookupRequest: request, Results: make([]lookupResult, len(matches)), TotalResults: len(matches),
		}
		for i, match := range matches {
			reply.Results[i].TSUID = tsdquery.FormatTSUID(match.ID)
			reply.Results[i].Metric, reply.Results[i].Tags = metricAndTags(match.Labels)
		}
		reply.Time = float64(time.Since(began).Milliseconds())
		return tsdhttp.WriteJSON(httpio.QueryWriter(ctx, w, budget), http.StatusOK, reply)
	})
}

func (l *lookupRequest) parseParams(r *http.Request) error {
	limit, err := tsdhttp.IntParam(r.Form, "limit", defaultResults)
	if err != nil {
		return err
	}
	metric, sets, err := tsdquery.SplitSeries(tsdquery.Last(r.Form, "m"))
	*l = lookupRequest{Metric: metric, Tags: append([]tsdquery.Pair{}, slices.Concat(sets...)...), Limit: tsdquery.Integer(limit)}
	return err
}
