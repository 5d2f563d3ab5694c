package storage

import (
	"cmp"
	"context"
	"iter"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	// getRows is the size of one batch of gets.
	getRows = 1024
	// Each holds at most streamRows rows at a time, or about streamBytes, unless one series has more.
	streamRows  = 16 * getRows
	streamBytes = 16 << 20
	// A get costs a region server about as much as scanning this many rows.
	getCost = 4
)

// Load fetches every series' data. The result is in the order of s.Series. Call it once.
func (s *Selection) Load(ctx context.Context) ([]Stored, error) { return s.load(ctx, s.found) }

// Each visits the series that have a point in range, in order, and holds only a
// few of them in memory at a time. The run is reused.
func (s *Selection) Each(ctx context.Context, visit func(m Match, run *format.Run) error) error {
	return s.each(ctx, (*Stored).Decode, visit)
}

func (s *Selection) each(ctx context.Context, decode func(*Stored, *format.Run) error, visit func(Match, *format.Run) error) error {
	var run format.Run
	// Nothing tells how large rows are until some are read, so the first batch is small.
	wantedRows := 16
	for rest := s.found; len(rest) > 0; {
		count, rows := 0, 0
		for ; count < len(rest) && rows < wantedRows; count++ {
			rows += max(1, rest[count].hours())
		}
		loaded, err := s.load(ctx, rest[:count])
		if err != nil {
			return err
		}
		for i, c := range rest[:count] {
			if err := cmp.Or(ctx.Err(), decode(&loaded[i], &run)); err != nil {
				return err
			}
			if len(run.Points) > 0 {
				if err := visit(c.Match, &run); err != nil {
					return err
				}
			}
			if !s.prefetched {
				c.rows = nil
			}
		}
		bytes := int(s.loadedBytes.Swap(0))
		memlimit.Release(ctx, bytes)
		wantedRows = max(1, min(streamRows, 32*rows, rows*streamBytes/(bytes+1)))
		rest = rest[count:]
	}
	return nil
}

// holdLoaded declares memory that lasts as long as the rows that are being loaded.
func (s *Selection) holdLoaded(ctx context.Context, bytes int) error {
	s.loadedBytes.Add(int64(bytes))
	return memlimit.Hold(ctx, bytes)
}

func (c *candidate) hours() int { return int(max(0, (c.last-c.first)/format.Hour+1)) }

func (s *Selection) load(ctx context.Context, series []*candidate) ([]Stored, error) {
	points := 0
	for _, c := range series {
		if points += c.unflushed.Count; !s.prefetched {
			c.rows = nil
		}
		for _, row := range c.rows {
			points += row.points
		}
	}
	if err := s.charge(0, points); err != nil {
		return nil, err
	}
	if !s.prefetched {
		if err := s.fetch(ctx, series); err != nil {
			return nil, err
		}
	}
	loaded := make([]Stored, len(series))
	largest := 0
	for i, c := range series {
		loaded[i] = Stored{selector: &s.selector, id: c.ID, rows: c.rows, unflushed: &c.unflushed}
		largest = max(largest, loaded[i].decodedSize())
	}
	// Each core decodes one series at a time, and its reader keeps a copy of the samples.
	return loaded, s.holdLoaded(ctx, 2*largest*min(len(series), runtime.GOMAXPROCS(0)))
}

// fetch reads the series' rows: by a scan where they are much of their metric, else by gets.
func (s *Selection) fetch(ctx context.Context, series []*candidate) error {
	series = slices.DeleteFunc(slices.Clone(series), func(c *candidate) bool { return c.first > c.last })
	slices.SortFunc(series, func(a, b *candidate) int { return cmp.Compare(a.ID, b.ID) })
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readWorkers())
	var batch []fetchedRow
	for len(series) > 0 {
		metric := s.db.layout.Metric(series[0].ID)
		count, first, last, rows := 0, format.MaxTime, int64(0), 0
		for ; count < len(series) && s.db.layout.Metric(series[count].ID) == metric; count++ {
			first, last, rows = min(first, series[count].first), max(last, series[count].last), rows+series[count].hours()
		}
		ofMetric := series[:count]
		series = series[count:]
		scan, err := s.worthScanning(ctx, metric, first, last, rows)
		if err != nil {
			return cmp.Or(group.Wait(), err)
		}
		if scan {
			s.startScans(ctx, group, ofMetric, metric, first, last)
			continue
		}
		for row := range s.rowsOf(ctx, ofMetric, first, last) {
			if batch = append(batch, row); len(batch) == getRows {
				full := batch
				batch = make([]fetchedRow, 0, getRows)
				group.Go(func() error { return s.get(ctx, full) })
			}
		}
	}
	err := s.get(ctx, batch)
	return cmp.Or(group.Wait(), err)
}

// rowsOf yields the rows that the series may have, in the order of their keys.
func (s *Selection) rowsOf(ctx context.Context, series []*candidate, first, last int64) iter.Seq[fetchedRow] {
	return func(yield func(fetchedRow) bool) {
		for base := range s.hours(first, last) {
			for _, c := range series {
				if c.first <= base && base <= c.last && !yield(fetchedRow{owner: c, storedRow: storedRow{base: base}}) {
					return
				}
			}
			if ctx.Err() != nil {
				return
			}
		}
	}
}

// hours yields the bases from first to last, less those of days with no rows.
func (s *Selection) hours(first, last int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		spans, length := s.days, format.Day
		if s.scanned {
			spans, length = []int64{first}, last+format.Hour-first
		}
		for _, start := range spans {
			for base := max(start, first); base < start+length && base <= last; base += format.Hour {
				if !yield(base) {
					return
				}
			}
		}
	}
}

func (s *Selection) worthScanning(ctx context.Context, metric uint64, first, last int64, wanted int) (bool, error) {
	// The embedded store seeks about as fast as it scans, and seeks split over cores.
	if wanted < getRows/4 || s.db.options.Embedded {
		return false, nil
	}
	if s.scanned { // no index says how large the metric is
		return len(s.found) > 0 && wanted > streamRows*getCost, nil
	}
	var rows []index.Row
	for base := range s.hours(first, last) {
		rows = append(rows, index.HourSeries(base, metric))
	}
	if wanted < 8*len(rows) { // asking would cost more than it could save
		return false, nil
	}
	sizes, err := s.db.index.Sizes(ctx, rows)
	total := 0
	for _, size := range sizes {
		total += size
	}
	return wanted*getCost >= total, wrap("read the index", err)
}

func (s *Selection) startScans(ctx context.Context, group *errgroup.Group, series []*candidate, metric uint64, first, last int64) {
	owners := make(map[format.TSUID]*candidate, len(series))
	for _, c := range series {
		owners[c.ID] = c
	}
	wanted := func(id format.TSUID) bool { return owners[id] != nil }
	deliver := func(ctx context.Context, rows []fetchedRow) error {
		for i := range rows {
			rows[i].owner = owners[rows[i].id]
		}
		return s.attach(ctx, rows)
	}
	scans := s.db.scanRanges([]uint64{metric}, first, last)
	if len(scans) < readWorkers() && s.db.layout.SaltWidth == 0 {
		scans = s.db.cutHours(series, first, last)
	}
	for _, ranges := range scans {
		group.Go(func() error { return s.scanRows(ctx, ranges, table.Filter{Family: format.Family}, wanted, deliver) })
	}
}

// cutHours divides the unsalted rows of one metric's sorted series into scans,
// where the hours are too few to keep every worker busy.
func (db *DB) cutHours(series []*candidate, first, last int64) (scans [][]table.Range) {
	parts := min(readWorkers()/int((last-first)/format.Hour+1), len(series)/getRows)
	for base := first; base <= last; base += format.Hour {
		start := db.layout.RowKey(nil, series[0].ID, base)
		for part := 1; part < parts; part++ {
			stop := db.layout.RowKey(nil, series[len(series)*part/parts].ID, base)
			scans, start = append(scans, []table.Range{{Start: start, Stop: stop}}), stop
		}
		scans = append(scans, []table.Range{{Start: start, Stop: append(db.layout.RowKey(nil, series[len(series)-1].ID, base), 0)}})
	}
	return scans
}

func (s *Selection) get(ctx context.Context, wanted []fetchedRow) error {
	if len(wanted) == 0 {
		return ctx.Err()
	}
	keys := make([][]byte, len(wanted))
	arena := make([]byte, 0, len(wanted)*(len(wanted[0].owner.ID)+12))
	for i, row := range wanted {
		start := len(arena)
		arena = s.db.layout.RowKey(arena, row.owner.ID, row.base)
		keys[i] = arena[start:len(arena):len(arena)]
	}
	f := fetcher{selection: s, rows: make([]fetchedRow, 0, len(wanted))}
	for rank, cells := range s.db.cellTables() {
		err := cells.Get(ctx, keys, table.Filter{Family: format.Family}, func(i int, row table.Row) error {
			wanted[i].rank = rank
			f.keep(row, wanted[i])
			return f.deliverIfFull(ctx, s.attach)
		})
		if err != nil {
			return err
		}
	}
	return f.deliver(ctx, s.attach)
}

// attach gives rows to their series.
func (s *Selection) attach(ctx context.Context, rows []fetchedRow) error {
	points, bytes := 0, 0
	s.mu.Lock()
	for _, row := range rows {
		row.owner.rows = append(row.owner.rows, row.storedRow)
		points += row.points
		bytes += row.size()
	}
	s.mu.Unlock()
	if err := s.charge(0, points); err != nil {
		return err
	}
	return s.holdLoaded(ctx, bytes)
}
