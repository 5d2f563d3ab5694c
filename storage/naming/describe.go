package naming

import (
	"context"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// MaxNames is how many names are looked up at a time, since each can take kilobytes.
const MaxNames = 8192

// OrphanFunc hears of a series with a UID that has no name.
type OrphanFunc func(id format.TSUID, kind uid.Kind, orphan uint64)

// Describer turns TSUIDs into labels. It is safe for concurrent use.
type Describer struct {
	UIDs   *uid.Table
	Layout format.Layout
}

// Describe visits each series' labels, in order. A series with a UID that has no
// name gets none, and orphan, if set, hears of it.
func (d *Describer) Describe(
	ctx context.Context, series []format.TSUID, orphan OrphanFunc, visit func(i int, ls labels.Labels) error,
) error {
	for from := 0; from < len(series); {
		to, tags := from, 0
		for to < len(series) && tags < MaxNames {
			tags += len(series[to]) / d.Layout.TagWidth()
			to++
		}
		visitBatch := func(i int, ls labels.Labels) error { return visit(from+i, ls) }
		if err := d.describeBatch(ctx, series[from:to], orphan, visitBatch); err != nil {
			return err
		}
		from = to
	}
	return nil
}

// Labels is Describe for one series.
func (d *Describer) Labels(ctx context.Context, id format.TSUID) (labels.Labels, error) {
	var described labels.Labels
	err := d.Describe(ctx, []format.TSUID{id}, nil, func(_ int, ls labels.Labels) error {
		described = ls
		return nil
	})
	return described, err
}

func (d *Describer) tagCount(id format.TSUID) int {
	return (len(id) - d.Layout.MetricWidth) / d.Layout.TagWidth()
}

// uidsOf lists the series' UIDs by kind, in the order of the series and of their tags.
func (d *Describer) uidsOf(series []format.TSUID) [len(uid.Kinds)][]uint64 {
	tags := 0
	for _, id := range series {
		tags += d.tagCount(id)
	}
	metrics := make([]uint64, len(series))
	keys := make([]uint64, 0, tags)
	values := make([]uint64, 0, tags)
	for i, id := range series {
		metrics[i] = d.Layout.Metric(id)
		for key, value := range d.Layout.Tags(id) {
			keys = append(keys, key)
			values = append(values, value)
		}
	}
	return [...][]uint64{uid.Metric: metrics, uid.TagKey: keys, uid.TagValue: values}
}

func (d *Describer) describeBatch(
	ctx context.Context, series []format.TSUID, orphan OrphanFunc, visit func(int, labels.Labels) error,
) error {
	ids := d.uidsOf(series)
	var names [len(uid.Kinds)][]string
	for _, kind := range uid.Kinds {
		found, err := d.UIDs.Names(ctx, kind, ids[kind])
		if err != nil {
			return err
		}
		names[kind] = found
	}
	var builder labels.ScratchBuilder
	var tags []translate.Tag
	nextTag := 0
	for i, id := range series {
		allNamed := true
		nameAt := func(kind uid.Kind, position int) string {
			name := names[kind][position]
			if name == "" {
				allNamed = false
				if orphan != nil {
					orphan(id, kind, ids[kind][position])
				}
			}
			return name
		}
		tags = tags[:0]
		for range d.tagCount(id) {
			tags = append(tags, translate.Tag{Key: nameAt(uid.TagKey, nextTag), Value: nameAt(uid.TagValue, nextTag)})
			nextTag++
		}
		metric := nameAt(uid.Metric, i)
		ls := labels.EmptyLabels()
		if allNamed {
			ls = translate.ToLabels(&builder, metric, tags)
		}
		if err := visit(i, ls); err != nil {
			return err
		}
	}
	return nil
}
