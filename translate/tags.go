package translate

import (
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
)

// A row with no tag stops stock's fsck, so a series with no label but its name
// is stored with this tag. No sender can use its key.
const (
	PlaceholderKey   = model.MetricNameLabel
	PlaceholderValue = "none"
)

// Tag is an OpenTSDB tag, under its real names.
type Tag struct {
	Key, Value string
}

// ToTags returns the metric and tags that a series is stored with.
func ToTags(ls labels.Labels) (metric string, tags []Tag) {
	ls.Range(func(l labels.Label) {
		if l.Name != model.MetricNameLabel {
			tags = append(tags, Tag{Key: l.Name, Value: l.Value})
		}
	})
	if len(tags) == 0 {
		tags = append(tags, Tag{Key: PlaceholderKey, Value: PlaceholderValue})
	}
	return ls.Get(model.MetricNameLabel), tags
}

// ToLabels is the inverse of ToTags. It resets b.
func ToLabels(b *labels.ScratchBuilder, metric string, tags []Tag) labels.Labels {
	b.Reset()
	b.Add(model.MetricNameLabel, metric)
	for _, tag := range tags {
		switch {
		case tag.Key != PlaceholderKey:
			b.Add(tag.Key, tag.Value)
		case len(tags) > 1 || tag.Value != PlaceholderValue:
			// A stock TSD wrote this tag. Hiding it could merge two series.
			b.Add(model.ExportedLabelPrefix+tag.Key, tag.Value)
		}
	}
	b.Sort()
	return b.Labels()
}
