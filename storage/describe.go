package storage

import (
	"context"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// mostNames is how many are looked up at a time, since each can take kilobytes.
const mostNames = 8192

func nameSize(name *string) int { return 16 + len(*name) }

// describe is the way back from Resolve: it visits each series' labels, in order.
// A series with a UID that has no name gets none, and orphan, if set, hears of it.
func (db *DB) describe(ctx context.Context, series []format.TSUID, orphan orphanFunc, visit func(i int, ls labels.Labels) error) error {
	for from := 0; from < len(series); {
		to := from
		for tags := 0; to < len(series) && tags < mostNames; to++ {
			tags += len(series[to]) / db.layout.TagWidth()
		}
		err := db.describeFew(ctx, series[from:to], orphan, func(i int, ls labels.Labels) error { return visit(from+i, ls) })
		if err != nil {
			return err
		}
		from = to
	}
	return nil
}

type orphanFunc func(id format.TSUID, kind uid.Kind, orphan uint64)

// labelsOf is describe for one series.
func (db *DB) labelsOf(ctx context.Context, id format.TSUID) (described labels.Labels, err error) {
	err = db.describe(ctx, []format.TSUID{id}, nil, func(_ int, ls labels.Labels) error {
		described = ls
		return nil
	})
	return described, err
}

func (db *DB) describeFew(ctx context.Context, series []format.TSUID, orphan orphanFunc, visit func(int, labels.Labels) error) error {
	tagCount := 0
	for _, id := range series {
		tagCount += (len(id) - db.layout.MetricWidth) / db.layout.TagWidth()
	}
	metrics, keys, values := make([]uint64, len(series)), make([]uint64, 0, tagCount), make([]uint64, 0, tagCount)
	for i, id := range series {
		metrics[i] = db.layout.Metric(id)
		for key, value := range db.layout.Tags(id) {
			keys, values = append(keys, key), append(values, value)
		}
	}
	ids := [...][]uint64{metrics, keys, values}
	var names [len(uid.Kinds)][]string
	for _, kind := range uid.Kinds {
		var err error
		if names[kind], err = db.uids.Names(ctx, kind, ids[kind]); err != nil {
			return err
		}
	}
	var builder labels.ScratchBuilder
	var tags []translate.Tag
	next := 0
	for i, id := range series {
		whole := true
		name := func(kind uid.Kind, place int) string {
			whole = whole && names[kind][place] != ""
			if names[kind][place] == "" && orphan != nil {
				orphan(id, kind, ids[kind][place])
			}
			return names[kind][place]
		}
		tags = tags[:0]
		for range (len(id) - db.layout.MetricWidth) / db.layout.TagWidth() {
			tags = append(tags, translate.Tag{Key: name(uid.TagKey, next), Value: name(uid.TagValue, next)})
			next++
		}
		metric, ls := name(uid.Metric, i), labels.EmptyLabels()
		if whole {
			ls = translate.ToLabels(&builder, metric, tags)
		}
		if err := visit(i, ls); err != nil {
			return err
		}
	}
	return nil
}
