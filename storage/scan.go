package storage

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/table"
)

// prefetchBytes bounds the rows that a scan keeps for Load and Each. Past it
// they are read again when wanted, so that a stream's memory stays bounded.
func (db *DB) prefetchBytes() int { return int(min(128<<20, db.options.Memory.Queries()/8)) }

// readWorkers overlaps one read's wait for the store with another's decoding.
func readWorkers() int { return 2 * runtime.GOMAXPROCS(0) }

// cellTables returns the tables that hold points, in the order in which they must be read.
func (db *DB) cellTables() []table.Table {
	if db.schema.Load().Packed {
		return []table.Table{db.data}
	}
	return []table.Table{db.data, db.packed}
}

// scanRanges divides the metrics' rows from first to last into scans that can run side by side.
func (db *DB) scanRanges(metrics []uint64, first, last int64) [][]table.Range {
	buckets := db.layout.Buckets()
	hours := last/format.Hour - first/format.Hour + 1
	parts := min(hours, int64(max(1, readWorkers()/buckets)))
	var scans [][]table.Range
	for bucket := range buckets {
		for part := range parts {
			from, to := first+hours*part/parts*format.Hour, first+hours*(part+1)/parts*format.Hour
			ranges := make([]table.Range, len(metrics))
			for i, metric := range metrics {
				ranges[i] = table.Range{Start: db.layout.RowPrefix(nil, bucket, metric, from), Stop: db.layout.RowPrefix(nil, bucket, metric, to)}
			}
			scans = append(scans, ranges)
		}
	}
	return scans
}

// scan finds the candidates on shared tables, where only rows know the series.
func (q *search) scan(ctx context.Context) error {
	snapshots := q.snapshotView(journal.Everything)
	q.scanned, q.prefetched = true, !q.selector.LabelsOnly
	kept := 0
	// The scans take turns, and a turn may wait for the store to name UIDs.
	turn := semaphore.NewWeighted(1)
	deliver := func(ctx context.Context, rows []fetchedRow) error {
		if err := turn.Acquire(ctx, 1); err != nil {
			return err
		}
		defer turn.Release(1)
		for i := range rows {
			c := q.consider([]byte(rows[i].id))
			c.hasRows(rows[i].base, rows[i].base)
			rows[i].owner = c
		}
		if err := q.judge(ctx); err != nil {
			return err
		}
		if !q.prefetched {
			return nil
		}
		bytes := 0
		for _, row := range rows {
			if !row.owner.rejected {
				row.owner.rows = append(row.owner.rows, row.storedRow)
				bytes += row.size()
			}
		}
		if kept+bytes <= q.db.prefetchBytes() {
			kept += bytes
			return memlimit.Hold(ctx, bytes)
		}
		q.prefetched = false
		for _, c := range q.found {
			c.rows = nil
		}
		memlimit.Release(ctx, kept)
		return nil
	}
	filter := table.Filter{Family: format.Family, KeysOnly: q.selector.LabelsOnly, KeyPattern: q.keyPattern()}
	group, scanning := errgroup.WithContext(ctx)
	group.SetLimit(readWorkers())
	for _, ranges := range q.db.scanRanges(q.metrics, q.selector.Start, q.selector.End) {
		group.Go(func() error { return q.scanRows(scanning, ranges, filter, q.passes, deliver) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return q.considerView(ctx, snapshots)
}

// scanRows hands the wanted rows of each table to deliver, in batches.
func (s *Selection) scanRows(ctx context.Context, ranges []table.Range, filter table.Filter,
	wanted func(format.TSUID) bool, deliver func(context.Context, []fetchedRow) error,
) error {
	f := fetcher{selection: s, keysOnly: filter.KeysOnly}
	var id []byte
	for rank, cells := range s.db.cellTables() {
		err := cells.Scan(ctx, ranges, filter, func(row table.Row) error {
			var base int64
			var ok bool
			if id, base, ok = s.db.layout.ParseKey(id[:0], row.Key); !ok {
				f.selection.warn(fmt.Sprintf("row %X is left out: its key has an impossible length", row.Key))
			} else if wanted(format.BorrowID(id)) {
				f.keep(row, fetchedRow{id: f.keepID(id), storedRow: storedRow{base: base, rank: rank}})
			}
			return f.deliverIfFull(ctx, deliver)
		})
		if err != nil {
			return err
		}
	}
	return f.deliver(ctx, deliver)
}

// mostPatternValues bounds the alternatives that a region server tries on each row.
const mostPatternValues = 4096

// keyPattern lets region servers drop the rows that lack a required tag.
func (q *search) keyPattern() string {
	layout := q.db.layout
	var pattern strings.Builder
	literal := func(b []byte) {
		for _, c := range b {
			fmt.Fprintf(&pattern, `\x%02X`, c)
		}
	}
	anyOf := func(count int, member func(i int) []byte) {
		pattern.WriteString("(?:")
		for i := range count {
			if i > 0 {
				pattern.WriteByte('|')
			}
			literal(member(i))
		}
		pattern.WriteString(")")
	}
	fmt.Fprintf(&pattern, `(?s)^.{%d}`, layout.TagsOffset())
	if ids := q.selector.TSUIDs; len(ids) > 0 && len(ids) == len(q.only) && len(ids) <= mostPatternValues {
		anyOf(len(ids), func(i int) []byte { return []byte(ids[i][layout.MetricWidth:]) })
		return pattern.String() + `\z`
	}
	if len(q.terms) == 0 {
		return ""
	}
	for _, t := range slices.SortedFunc(slices.Values(q.terms), func(a, b term) int { return cmp.Compare(a.key, b.key) }) {
		fmt.Fprintf(&pattern, `(?:.{%d})*?`, layout.TagWidth())
		literal(format.AppendUID(nil, t.key, layout.TagKeyWidth))
		if t.values == nil || len(t.values) > mostPatternValues {
			fmt.Fprintf(&pattern, `.{%d}`, layout.TagValueWidth)
		} else {
			anyOf(len(t.values), func(i int) []byte { return format.AppendUID(nil, t.values[i], layout.TagValueWidth) })
		}
	}
	return pattern.String()
}
