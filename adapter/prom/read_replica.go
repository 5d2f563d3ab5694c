package prom

import (
	"context"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
)

// eachWithoutLabel is Selection.Each, but takes a label off the series and joins those that are then alike.
//
// Tables that were written before HA pairs were deduplicated hold a series with the replica label,
// and then without it. The replica that reads would drop the label itself, and be left with one series twice.
func eachWithoutLabel(ctx context.Context, selection *read.Selection, label string, visit read.Visitor) error {
	stored, err := selection.Load(ctx)
	if err != nil {
		return err
	}
	type part struct {
		labels labels.Labels
		stored *read.Stored
	}
	parts := make([]part, len(stored))
	for i, m := range selection.Series {
		parts[i] = part{labels: labels.NewBuilder(m.Labels).Del(label).Labels(), stored: &stored[i]}
	}
	slices.SortStableFunc(parts, func(a, b part) int { return labels.Compare(a.labels, b.labels) })
	var decoded, joined format.Run
	for i, current := range parts {
		if err := current.stored.Decode(&decoded); err != nil {
			return err
		}
		for _, p := range decoded.Points {
			joined.Add(p, decoded.BlobOf(p))
		}
		goesOn := i+1 < len(parts) && labels.Equal(current.labels, parts[i+1].labels)
		if goesOn || len(joined.Points) == 0 {
			continue
		}
		joined.Points = joined.Settle(joined.Points)
		if err := visit(read.Match{Labels: current.labels}, &joined); err != nil {
			return err
		}
		joined.Reset()
	}
	return nil
}
