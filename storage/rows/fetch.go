package rows

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/tier"
)

const (
	// getRows is the size of one batch of gets.
	getRows = 1024
	// A get costs a region server about as much as scanning this many rows.
	getCost = 4
	// Where no index tells how large a metric is, it is scanned for more rows than this.
	manyRows = 64 * getRows
)

// Fetch implements tier.Tier. It scans where the series are much of their metric, and else gets their rows.
func (t *Tables) Fetch(ctx context.Context, request tier.Request) error {
	series := slices.DeleteFunc(slices.Clone(request.Series), func(s *tier.Series) bool { return s.Hours() == 0 })
	slices.SortFunc(series, func(a, b *tier.Series) int { return cmp.Compare(a.ID, b.ID) })
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readWorkers())
	f := fetch{tables: t, request: request, workers: group}
	err := f.run(ctx, series)
	// A worker's failure cancels the rest, so its error is the cause of theirs.
	if workerErr := group.Wait(); workerErr != nil {
		return workerErr
	}
	return err
}

// fetch is one call of Fetch.
type fetch struct {
	tables  *Tables
	request tier.Request
	workers *errgroup.Group
	// unsent is the rows that wait for a batch of gets to fill.
	unsent []tier.Fetched
}

// metricRows is the wanted rows of one metric.
type metricRows struct {
	metric uint64
	// series is sorted. first and last bound their hours.
	series      []*tier.Series
	first, last int64
	count       int
}

// run takes series that are sorted by TSUID.
func (f *fetch) run(ctx context.Context, series []*tier.Series) error {
	for len(series) > 0 {
		wanted := f.firstMetric(series)
		series = series[len(wanted.series):]
		scan, err := f.worthScanning(ctx, wanted)
		if err != nil {
			return err
		}
		if scan {
			f.startScans(ctx, wanted)
		} else {
			f.startGets(ctx, wanted)
		}
	}
	return f.get(ctx, f.unsent)
}

func (f *fetch) firstMetric(series []*tier.Series) metricRows {
	layout := f.tables.layout
	wanted := metricRows{metric: layout.Metric(series[0].ID), first: format.MaxTime}
	for i, s := range series {
		if layout.Metric(s.ID) != wanted.metric {
			break
		}
		wanted.series = series[:i+1]
		wanted.first = min(wanted.first, s.First)
		wanted.last = max(wanted.last, s.Last)
		wanted.count += s.Hours()
	}
	return wanted
}

// hours yields the starts of the wanted hours, less those of days that are known to have no rows.
func (f *fetch) hours(wanted metricRows) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		yieldEach := func(first, last int64) bool {
			for base := first; base <= last; base += format.Hour {
				if !yield(base) {
					return false
				}
			}
			return true
		}
		if !f.request.Indexed {
			yieldEach(wanted.first, wanted.last)
			return
		}
		for _, day := range f.request.Days {
			if !yieldEach(max(day, wanted.first), min(format.DayEnd(day), wanted.last)) {
				return
			}
		}
	}
}

func (f *fetch) worthScanning(ctx context.Context, wanted metricRows) (bool, error) {
	// Where seeks are cheap, gets win because they split over cores.
	if wanted.count < getRows/4 || f.tables.traits.CheapSeeks {
		return false, nil
	}
	if !f.request.Indexed {
		return wanted.count > manyRows, nil
	}
	var hourSets []index.Row
	for base := range f.hours(wanted) {
		hourSets = append(hourSets, index.HourSeries(base, wanted.metric))
	}
	// With so few series in each hour, asking would cost more than it could save.
	const fewSeries = 8
	if wanted.count < fewSeries*len(hourSets) {
		return false, nil
	}
	sizes, err := f.tables.index.Sizes(ctx, hourSets)
	if err != nil {
		return false, fmt.Errorf("read the index: %w", err)
	}
	total := 0
	for _, size := range sizes {
		total += size
	}
	return wanted.count*getCost >= total, nil
}

func (f *fetch) startScans(ctx context.Context, wanted metricRows) {
	owners := make(map[format.TSUID]*tier.Series, len(wanted.series))
	for _, s := range wanted.series {
		owners[s.ID] = s
	}
	ownerOf := func(id format.TSUID) (*tier.Series, bool) {
		owner, found := owners[id]
		return owner, found
	}
	layout := f.tables.layout
	scans := ParallelRanges(layout, []uint64{wanted.metric}, wanted.first, wanted.last)
	if len(scans) < readWorkers() && layout.SaltWidth == 0 {
		scans = divideHours(layout, wanted)
	}
	for _, ranges := range scans {
		f.workers.Go(func() error { return f.tables.scanRanges(ctx, ranges, WholeCells, ownerOf, f.request.Sink) })
	}
}

// divideHours divides each hour of unsalted rows into scans, where the hours are too
// few to keep every worker busy.
func divideHours(layout format.Layout, wanted metricRows) [][]table.Range {
	series := wanted.series
	hours := int((wanted.last-wanted.first)/format.Hour + 1)
	parts := min(readWorkers()/hours, len(series)/getRows)
	var scans [][]table.Range
	for base := wanted.first; base <= wanted.last; base += format.Hour {
		start := layout.RowKey(nil, series[0].ID, base)
		for part := 1; part < parts; part++ {
			stop := layout.RowKey(nil, series[len(series)*part/parts].ID, base)
			scans = append(scans, []table.Range{{Start: start, Stop: stop}})
			start = stop
		}
		lastRow := table.Single(layout.RowKey(nil, series[len(series)-1].ID, base))
		scans = append(scans, []table.Range{{Start: start, Stop: lastRow.Stop}})
	}
	return scans
}

// startGets asks for the rows in the order of their keys, a batch at a time.
func (f *fetch) startGets(ctx context.Context, wanted metricRows) {
	for base := range f.hours(wanted) {
		for _, s := range wanted.series {
			if base < s.First || base > s.Last {
				continue
			}
			f.unsent = append(f.unsent, tier.Fetched{Chunk: tier.Chunk{Start: base}, Owner: s})
			if len(f.unsent) == getRows {
				batch := f.unsent
				f.unsent = make([]tier.Fetched, 0, getRows)
				f.workers.Go(func() error { return f.get(ctx, batch) })
			}
		}
		if ctx.Err() != nil {
			return
		}
	}
}

func (f *fetch) get(ctx context.Context, wanted []tier.Fetched) error {
	if len(wanted) == 0 {
		return ctx.Err()
	}
	const saltAndHourBytes = 8 + 4
	keys := make([][]byte, len(wanted))
	arena := make([]byte, 0, len(wanted)*(len(wanted[0].Owner.ID)+saltAndHourBytes))
	for i, row := range wanted {
		start := len(arena)
		arena = f.tables.layout.RowKey(arena, row.Owner.ID, row.Start)
		keys[i] = slices.Clip(arena[start:])
	}
	rows := copier{sink: f.request.Sink, batch: make([]tier.Fetched, 0, len(wanted))}
	for _, cells := range f.tables.inReadOrder {
		err := cells.Get(ctx, keys, WholeCells, func(i int, row table.Row) error {
			wanted[i].Encoding = cells.encoding
			rows.copyRow(row, wanted[i])
			return rows.deliverIfFull(ctx)
		})
		if err != nil {
			return err
		}
	}
	return rows.deliver(ctx)
}
