// Package naming is the way between a series' labels and its TSUID. A Resolver goes
// from labels to TSUIDs and assigns UIDs on the way; a Describer goes back.
package naming

import (
	"context"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/promtsd/promtsd/internal/labelset"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// Resolver turns labels into series that can be appended to. It is safe for concurrent use.
type Resolver struct {
	uids   *uid.Table
	layout format.Layout
	head   *head.Head
	health *health.Monitor
	// turn is held by the resolution that is asking the store for unknown names.
	turn *semaphore.Weighted
}

// NewResolver returns a resolver whose series belong to a head.
func NewResolver(uids *uid.Table, layout format.Layout, unflushed *head.Head, monitor *health.Monitor) *Resolver {
	return &Resolver{uids: uids, layout: layout, head: unflushed, health: monitor, turn: semaphore.NewWeighted(1)}
}

// MaxTags is the most tags that fit in a row key.
func (r *Resolver) MaxTags() int {
	return (table.MaxKeyBytes - r.layout.TagsOffset()) / r.layout.TagWidth()
}

// Resolve looks up the names of a table's valid series, and writes nothing. The
// resolution must be closed.
func (r *Resolver) Resolve(ctx context.Context, into *Resolution, from *labelset.Table, series []labelset.Set) error {
	if err := r.health.Writable(ctx); err != nil {
		return err
	}
	into.reset(r, from, series)
	return into.lookUpUnknown(ctx)
}

// Assign gives UIDs to distinct names that have none, or 0 if the space is full.
func (r *Resolver) Assign(ctx context.Context, kind uid.Kind, names []string) ([]uint64, error) {
	if err := r.health.Writable(ctx); err != nil {
		return nil, err
	}
	if len(names) == 0 {
		return nil, nil
	}
	return r.uids.Assign(ctx, kind, names)
}

// SeriesID returns the TSUID of a series of the table. It assigns the UIDs that
// are missing, so the guard must have admitted the series.
func (r *Resolver) SeriesID(ctx context.Context, from *labelset.Table, series labelset.Set) (format.TSUID, error) {
	var resolution Resolution
	if err := r.Resolve(ctx, &resolution, from, []labelset.Set{series}); err != nil {
		return "", err
	}
	defer resolution.Close()
	resolved, err := resolution.Complete(ctx, func(int) bool { return true })
	if err != nil {
		return "", err
	}
	if resolved[0].IsZero() {
		return "", fmt.Errorf("no UID is left for the series %s", series.Labels())
	}
	return resolved[0].ID(), nil
}
