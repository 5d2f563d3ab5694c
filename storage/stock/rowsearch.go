package stock

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/table"
)

// maxUncertain is how many rows wait at most to be looked up in the index.
const maxUncertain = 50_000

type metricHour struct {
	metric uint64
	base   int64
}

// rowSearch is one scan for a row that a TSD has written.
type rowSearch struct {
	options *DetectorOptions
	data    table.Table
	layout  format.Layout
	// exempt is the time up to which a timestamp off the grain tells nothing.
	now, exempt int64

	// uncertain is the rows with a cell that is not from a recent flush.
	uncertain      map[metricHour]map[format.TSUID]bool
	uncertainCount int

	// found is the key of the first row that is a TSD's.
	found []byte
	// future is the latest timestamp off the grain that has yet to come. A wrong clock
	// left it, and nobody knows when.
	future int64
}

func (s *rowSearch) run(ctx context.Context, ranges []table.Range, since int64) error {
	filter := table.Filter{Family: format.Family, KeysOnly: true, Since: since}
	err := s.data.Scan(ctx, ranges, filter, func(row table.Row) error { return s.visit(ctx, row) })
	if err == nil {
		err = s.lookUpUncertain(ctx)
	}
	if errors.Is(err, table.ErrEnough) {
		return nil
	}
	return err
}

func (s *rowSearch) visit(ctx context.Context, row table.Row) error {
	key, base, ok := s.layout.ParseKey(nil, row.Key)
	if !ok || base > format.MaxTime || !rows.HoldsPoints(row) {
		return nil
	}
	for _, cell := range row.Cells {
		if !s.looksLikeAPut(cell) {
			continue
		}
		if cell.Timestamp <= s.now+clockSlack {
			s.found = bytes.Clone(row.Key)
			return table.ErrEnough
		}
		s.future = max(s.future, cell.Timestamp)
	}
	id := format.TSUID(key)
	where := metricHour{metric: s.layout.Metric(id), base: format.Base(base)}
	partition := s.options.Journal.PartitionOf(where.metric)
	isUnexplained := func(cell table.Cell) bool { return !partition.FlushedAt(cell.Timestamp) }
	if !slices.ContainsFunc(row.Cells, isUnexplained) {
		return nil
	}
	if s.uncertain[where] == nil {
		s.uncertain[where] = map[format.TSUID]bool{}
	}
	s.uncertain[where][id] = true
	s.uncertainCount++
	if s.uncertainCount < maxUncertain {
		return nil
	}
	return s.lookUpUncertain(ctx)
}

// looksLikeAPut knows a TSD's put by its timestamp, which is seldom on the grain
// of ours. It goes only by cells of one point: a TSD that merely reads also
// compacts, and so writes, but then the cell has several.
func (s *rowSearch) looksLikeAPut(cell table.Cell) bool {
	offGrain := cell.Timestamp%journal.TimestampGrain != 0
	return offGrain && cell.Timestamp > s.exempt && format.IsOneStockPoint(cell.Qualifier)
}

// lookUpUncertain returns table.ErrEnough if it finds a row that promtsd does not know.
func (s *rowSearch) lookUpUncertain(ctx context.Context) error {
	// Our rows' points are in the head until their hour is in the index.
	if err := s.options.Journal.Follow(ctx); err != nil {
		return err
	}
	for where, series := range s.uncertain {
		if err := s.dropKnown(ctx, where, series); err != nil {
			return err
		}
		if len(series) == 0 {
			continue
		}
		// Retention may have taken a row since the scan, and then its index.
		var keys [][]byte
		for id := range series {
			keys = append(keys, s.layout.RowKey(nil, id, where.base))
		}
		err := s.data.Get(ctx, keys, rows.KeysOnly, func(i int, _ table.Row) error {
			s.found = keys[i]
			return table.ErrEnough
		})
		if err != nil {
			return err
		}
	}
	clear(s.uncertain)
	s.uncertainCount = 0
	return nil
}

// dropKnown removes the series that the head or the index has in that hour.
func (s *rowSearch) dropKnown(ctx context.Context, where metricHour, series map[format.TSUID]bool) error {
	for id := range series {
		unflushed := s.options.Head.Snapshot(id)
		if !unflushed.Empty() && unflushed.Overlaps(where.base, where.base+format.Hour-1) {
			delete(series, id)
		}
	}
	hourSet := []index.Row{index.HourSeries(where.base, where.metric)}
	metricOf := func(int) uint64 { return where.metric }
	return s.options.Index.Series(ctx, hourSet, metricOf, func(_ int, id []byte) error {
		delete(series, format.TSUID(id))
		return nil
	})
}
