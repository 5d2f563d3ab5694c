package tsdquery

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
)

// LastQuery names series by TSUID, or by metric and tags.
type LastQuery struct {
	Metric string          `json:"metric"`
	Tags   map[string]Text `json:"tags"`
	TSUIDs []string        `json:"tsuids"`
}

// LastPoint is the newest point of a series.
type LastPoint struct {
	read.Match
	Point format.Point
}

// LastPoints returns the newest point of each series that has one. With
// backScan above 0 it reads this hour and that many before it, and the tags must
// be all of a series' tags. With 0 it reads all time, and any further tags match.
func (e *Engine) LastPoints(ctx context.Context, budget *query.Budget, q LastQuery, backScan int) ([]LastPoint, error) {
	now := time.Now()
	earliest, latest := int64(0), format.MaxTime
	if backScan > 0 {
		thisHour := now.UnixMilli() / hour
		earliest = max(0, thisHour-int64(backScan)) * hour
		latest = (thisHour+1)*hour - 1
	}
	ids, err := e.lastSeries(ctx, budget, q, read.Selector{Start: earliest, End: latest}, backScan > 0)
	if err != nil {
		return nil, err
	}
	found := map[format.TSUID]LastPoint{}
	for start, end := range backwards(earliest, latest, now) {
		ids = slices.DeleteFunc(ids, func(id format.TSUID) bool { return found[id].ID == id })
		if len(ids) == 0 {
			break
		}
		selection, err := e.db.Select(ctx, read.Selector{Start: start, End: end, TSUIDs: ids})
		if err != nil {
			return nil, err
		}
		err = selection.Each(ctx, func(match read.Match, run *format.Run) error {
			if points := slices.DeleteFunc(run.Points, isNotNumber); len(points) > 0 {
				found[match.ID] = LastPoint{Match: match, Point: points[len(points)-1]}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return slices.SortedFunc(maps.Values(found), func(x, y LastPoint) int { return byID(x.Match, y.Match) }), nil
}

// lastSeries returns the series that a query names. With exact, they have no tags beyond its own.
func (e *Engine) lastSeries(
	ctx context.Context, budget *query.Budget, q LastQuery, selector read.Selector, exact bool,
) ([]format.TSUID, error) {
	if len(q.TSUIDs) > 0 {
		if err := budget.Charge(len(q.TSUIDs), 0); err != nil {
			return nil, err
		}
		return ParseTSUIDs(e.db.Layout(), q.TSUIDs)
	}
	if q.Metric == "" {
		return nil, invalid("Missing the metric or tsuids, provide at least one")
	}
	var pairs []Pair
	for key, value := range q.Tags {
		if key == "" || key == "*" || value == "" {
			return nil, invalid("Invalid tag '%s=%s': want a key and a value", key, value)
		}
		pairs = append(pairs, Pair{Key: key, Value: string(value)})
	}
	matchers, _, err := e.lookupMatchers(ctx, q.Metric, pairs)
	if err != nil {
		return nil, err
	}
	selector.Matchers = matchers
	selector.LabelsOnly = true
	selector.Charge = budget.Charge
	selection, err := e.db.Select(ctx, selector)
	if err != nil {
		return nil, err
	}
	var ids []format.TSUID
	for _, match := range selection.Series {
		if !exact || match.Labels.Len()-1 == len(pairs) {
			ids = append(ids, match.ID)
		}
	}
	return ids, nil
}
