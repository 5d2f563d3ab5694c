package translate

import (
	"iter"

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

// Metric returns a series' metric name.
func Metric(ls labels.Labels) string { return ls.Get(model.MetricNameLabel) }

// Tags yields the key and value of each tag that a series is stored with.
func Tags(ls labels.Labels) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		tagless, more := true, true
		ls.Range(func(l labels.Label) {
			if more && l.Name != model.MetricNameLabel {
				tagless, more = false, yield(l.Name, l.Value)
			}
		})
		if tagless {
			yield(PlaceholderKey, PlaceholderValue)
		}
	}
}

// ToTags returns the metric and tags that a series is stored with.
func ToTags(ls labels.Labels) (metric string, tags []Tag) {
	for key, value := range Tags(ls) {
		tags = append(tags, Tag{Key: key, Value: value})
	}
	return Metric(ls), tags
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
