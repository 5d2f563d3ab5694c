package storage

import (
	"context"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// describe is the way back from Resolve: it returns each series' labels. A series with a UID
// that has no name gets none, and orphan hears of it.
func (db *DB) describe(ctx context.Context, series []format.TSUID, orphan func(format.TSUID, uid.Kind, uint64)) ([]labels.Labels, error) {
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
			return nil, err
		}
	}
	out := make([]labels.Labels, len(series))
	var builder labels.ScratchBuilder
	var tags []translate.Tag
	next := 0
	for i, id := range series {
		whole := true
		name := func(kind uid.Kind, place int) string {
			if names[kind][place] == "" {
				whole = false
				orphan(id, kind, ids[kind][place])
			}
			return names[kind][place]
		}
		tags = tags[:0]
		for range (len(id) - db.layout.MetricWidth) / db.layout.TagWidth() {
			tags = append(tags, translate.Tag{Key: name(uid.TagKey, next), Value: name(uid.TagValue, next)})
			next++
		}
		if metric := name(uid.Metric, i); whole {
			out[i] = translate.ToLabels(&builder, metric, tags)
		}
	}
	return out, nil
}
