// Package index keeps the dimension index, which finds series by their tags
// without reading data rows. It also lays out the keys of the other rows of its table.
//
// The index is cut by day, so series that have ended cost nothing once they are
// out of range. Each row is a set that only grows: a flush adds a cell with the
// new members, named by its content, and readers drop repeats. So writers need
// no coordination, and writing twice is harmless.
//
// An Index is safe for concurrent use; a Builder is not.
package index

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// Family is the index table's column family.
const Family = "i"

// Index is the index table.
type Index struct {
	rows   table.Table
	layout format.Layout
	// now gives the cells their timestamps. One from a region server whose clock is ahead could never be replaced.
	now     func() time.Time
	changes atomic.Uint64
}

// Changes rises after each change that this process makes to the sets.
func (x *Index) Changes() uint64 { return x.changes.Load() }

// New returns the index stored in rows.
func New(rows table.Table, layout format.Layout, now func() time.Time) *Index {
	return &Index{rows: rows, layout: layout, now: now}
}

func (x *Index) get(ctx context.Context, rows []Row, filter table.Filter, visit func(i int, cell table.Cell) error) error {
	return x.rows.Get(ctx, rows, filter, func(i int, row table.Row) error {
		for _, cell := range row.Cells {
			if err := visit(i, cell); err != nil {
				return err
			}
		}
		return nil
	})
}

// Sizes returns about how many members each set has, without reading them.
func (x *Index) Sizes(ctx context.Context, rows []Row) ([]int, error) {
	sizes := make([]int, len(rows))
	err := x.get(ctx, rows, table.Filter{KeysOnly: true}, func(i int, cell table.Cell) error {
		count, _ := binary.Uvarint(cell.Qualifier)
		sizes[i] += int(count)
		return nil
	})
	return sizes, err
}

// Series visits, perhaps more than once, the members of sets of series. metric
// gives each set's metric. A TSUID is valid only during its visit.
func (x *Index) Series(ctx context.Context, rows []Row, metric func(i int) uint64, visit func(i int, id []byte) error) error {
	return x.get(ctx, rows, table.Filter{}, func(i int, cell table.Cell) error {
		return x.readSeries(cell, metric(i), func(id []byte) error { return visit(i, id) })
	})
}

// AllOfHours is Series for every metric in each of the hours, which ascend.
func (x *Index) AllOfHours(ctx context.Context, bases []int64, visit func(base int64, id []byte) error) error {
	ranges := make([]table.Range, len(bases))
	for i, base := range bases {
		ranges[i] = table.Prefix(row(base, hourSeriesRow, uint64(base%format.Day/format.Hour)))
	}
	return x.rows.Scan(ctx, ranges, table.Filter{}, func(row table.Row) error {
		base := int64(binary.BigEndian.Uint16(row.Key))*format.Day + int64(row.Key[3])*format.Hour
		metric, _ := binary.Uvarint(row.Key[4:])
		for _, cell := range row.Cells {
			if err := x.readSeries(cell, metric, func(id []byte) error { return visit(base, id) }); err != nil {
				return err
			}
		}
		return nil
	})
}

func (x *Index) readSeries(cell table.Cell, metric uint64, visit func(id []byte) error) error {
	return format.ReadList(cell.Value, format.AppendUID(nil, metric, x.layout.MetricWidth), func(id []byte) error {
		if !x.layout.ValidID(len(id)) {
			return fmt.Errorf("the index lists the impossible series %X", id)
		}
		return visit(id)
	})
}

// EachUID visits, perhaps more than once, the members of sets of metrics, tag keys or tag values.
func (x *Index) EachUID(ctx context.Context, rows []Row, visit func(i int, uid uint64)) error {
	return x.get(ctx, rows, table.Filter{}, func(i int, cell table.Cell) error {
		return format.ReadList(cell.Value, nil, func(item []byte) error {
			visit(i, format.UID(item))
			return nil
		})
	})
}

// UIDs returns the sorted union of such sets.
func (x *Index) UIDs(ctx context.Context, rows []Row) ([]uint64, error) {
	var uids []uint64
	err := x.EachUID(ctx, rows, func(_ int, uid uint64) {
		if len(uids) == cap(uids) && len(uids) > 1<<16 { // days repeat each other
			uids = slices.Grow(sets.Sorted(uids), len(uids)/2)
		}
		uids = append(uids, uid)
	})
	return sets.Sorted(uids), err
}

// Days returns the start of each day that has series and meets the range.
func (x *Index) Days(ctx context.Context, start, end int64) ([]int64, error) {
	days, err := x.listedDays(ctx, daysRow)
	return slices.DeleteFunc(days, func(day int64) bool { return day > end || day+format.Day <= start }), err
}

// DaysOfFormat1 returns the start of each day that had series when the format was raised.
func (x *Index) DaysOfFormat1(ctx context.Context) ([]int64, error) {
	return x.listedDays(ctx, format1Row)
}

// LeaveFormat1 records those days. Call it once no adapter of format 1 can write.
func (x *Index) LeaveFormat1(ctx context.Context) error {
	days, err := x.listedDays(ctx, daysRow)
	if err != nil || len(days) == 0 {
		return err
	}
	mutation := table.Mutation{Key: Row(format1Row)}
	for _, day := range days {
		mutation.Put = append(mutation.Put, table.Cell{Family: Family, Qualifier: dayPrefix(day)})
	}
	return x.rows.Mutate(ctx, []table.Mutation{mutation})
}

func (x *Index) listedDays(ctx context.Context, key string) (days []int64, err error) {
	err = x.get(ctx, []Row{Row(key)}, table.Filter{KeysOnly: true}, func(_ int, cell table.Cell) error {
		days = append(days, int64(format.UID(cell.Qualifier))*format.Day)
		return nil
	})
	return days, err
}

// DropDay removes a day from the index.
func (x *Index) DropDay(ctx context.Context, day int64) error {
	defer x.changes.Add(1)
	if err := x.rows.DeleteRanges(ctx, []table.Range{table.Prefix(dayPrefix(day))}); err != nil {
		return err
	}
	var listed []table.Cell
	err := x.get(ctx, []Row{Row(daysRow)}, table.Filter{KeysOnly: true}, func(_ int, cell table.Cell) error {
		if bytes.Equal(cell.Qualifier, dayPrefix(day)) {
			listed = append(listed, table.Cell{Family: Family, Qualifier: dayPrefix(day), Timestamp: cell.Timestamp})
		}
		return nil
	})
	if err != nil || listed == nil {
		return err
	}
	return x.rows.Mutate(ctx, []table.Mutation{{Key: Row(daysRow), Delete: listed}})
}

// CountRows returns about how many data rows the hours from start up to end have, within one day.
func (x *Index) CountRows(ctx context.Context, start, end int64) (int64, error) {
	if start >= end {
		return 0, nil
	}
	firstHour := uint64(start % format.Day / format.Hour)
	pastHour := firstHour + uint64((end-start)/format.Hour)
	hours := table.Range{Start: row(start, hourSeriesRow, firstHour), Stop: row(start, hourSeriesRow, pastHour)}
	var total int64
	err := x.rows.Scan(ctx, []table.Range{hours}, table.Filter{KeysOnly: true}, func(row table.Row) error {
		for _, cell := range row.Cells {
			count, _ := binary.Uvarint(cell.Qualifier)
			total += int64(count)
		}
		return nil
	})
	return total, err
}
