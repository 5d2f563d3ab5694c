package tsdquery

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/format"
)

// result is one group of series, and their aggregate.
type result struct {
	// members are in the order of their rows, salt included, which first, last, diff and rounding depend on.
	members []*series
	points  []format.Point
}

// group returns the groups in the order of their tag values' UIDs.
func (a *answer) group(layout format.Layout, all []*series) []*result {
	for _, s := range all {
		s.rowKey = layout.RowKey(nil, s.ID, 0)
	}
	slices.SortFunc(all, func(x, y *series) int { return bytes.Compare(x.rowKey, y.rowKey) })
	var results []*result
	if a.Aggregator == noAggregator {
		for i := range all {
			results = append(results, &result{members: all[i : i+1]})
		}
		return results
	}
	groups := map[string]*result{}
	var key []byte
	for _, s := range all {
		key = key[:0]
		for tagKey, tagValue := range layout.Tags(s.ID) {
			if slices.Contains(a.groupKeys, tagKey) {
				key = binary.BigEndian.AppendUint64(key, tagValue)
			}
		}
		group := groups[string(key)]
		if group == nil {
			group = &result{}
			groups[string(key)] = group
		}
		group.members = append(group.members, s)
	}
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		results = append(results, groups[key])
	}
	return results
}

// jobValues is about how many values one job aggregates.
const jobValues = 1 << 17

// aggregate sets the points of each result. Large groups are cut by time, so
// that even a single one uses every core.
func aggregate(ctx context.Context, p *plan, results []*result) error {
	err := inParallel(ctx, len(results), func(ctx context.Context, _ *struct{}, i int) (err error) {
		results[i].points, err = instants(ctx, results[i].members, p.start, p.end)
		return err
	})
	if err != nil {
		return err
	}
	var jobs []result
	for _, r := range results {
		blocksPerJob := jobValues/len(r.members)/blockInstants + 1
		for run := range slices.Chunk(r.points, blocksPerJob*blockInstants) {
			jobs = append(jobs, result{members: r.members, points: run})
		}
	}
	return inParallel(ctx, len(jobs), func(ctx context.Context, m *merger, i int) error {
		return m.merge(ctx, jobs[i].points, jobs[i].members, p.aggregator)
	})
}

func (r *result) metric() string { return r.members[0].Labels.Get(model.MetricNameLabel) }

// tags returns, sorted by key, the tags that have one value in the group even
// if some series lack them, and the keys that have several.
func (r *result) tags() (shared []Pair, aggregated []string) {
	for _, member := range r.members {
		member.Labels.Range(func(l labels.Label) {
			i, found := slices.BinarySearchFunc(shared, l.Name, func(p Pair, key string) int { return cmp.Compare(p.Key, key) })
			if !found {
				shared = slices.Insert(shared, i, Pair{Key: l.Name, Value: l.Value})
			} else if shared[i].Value != l.Value {
				shared[i].Value = "" // No tag is empty, so this marks a key with several values.
			}
		})
	}
	for _, pair := range shared {
		if pair.Value == "" {
			aggregated = append(aggregated, pair.Key)
		}
	}
	shared = slices.DeleteFunc(shared, func(p Pair) bool { return p.Value == "" || p.Key == model.MetricNameLabel })
	return shared, aggregated
}
