// Package rows is the tier of OpenTSDB's rows, which each hold an hour of one series.
//
// This file alone knows which tables hold cells, and in what order to use them.
//
// A point lives in a stock cell, in the data table, if a TSD can read it. Any other
// lives in a packed cell, in the extra table. Where no TSD can reach the store, all
// cells are packed and the data table holds them. If both kinds hold an instant, the
// stock cell wins. A number with a start time lives in both, since a stock cell has no room for that.
//
// A correction can move an instant from one table to the other. A query that read
// the packed table first could pass it before the new cell is there and reach the data
// table after the old one has gone, and would find neither. So packed cells are
// written first and read last.
package rows

import (
	"context"
	"errors"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/tier"
)

const extraSuffix = "-extra"

// Set names the tables that hold cells.
type Set struct {
	DataTable string
	// AllPacked says that there are no stock cells, and so no extra table.
	AllPacked bool
}

// Specs describes the data table, and those that promtsd adds to it.
func (s Set) Specs(dataSplits [][]byte) (data table.Spec, added []table.Spec) {
	families := []string{format.Family}
	data = table.Spec{Name: s.DataTable, Families: families, Splits: dataSplits}
	if s.AllPacked {
		return data, nil
	}
	extra := table.Spec{Name: s.DataTable + extraSuffix, Families: families, Expiry: table.Expiry{With: s.DataTable}}
	return data, []table.Spec{extra}
}

// role is which points a table holds.
type role int

const (
	// allPoints is the role of a table that is the only one. Its cells are packed.
	allPoints role = iota
	stockPoints
	otherPoints
)

func (r role) holds(p format.Point) bool {
	switch r {
	case stockPoints:
		return format.FitsStock(p)
	case otherPoints:
		return !format.FitsStock(p) || p.Start != 0
	}
	return true
}

// cellTable is one of the tables that hold cells.
type cellTable struct {
	table.Table
	role     role
	encoding *tier.Encoding
}

// Options describes the rows.
type Options struct {
	Set    Set
	Layout format.Layout
	Traits table.Traits
	// Table opens a table by its name.
	Table func(name string) table.Table
	// Index tells how many series a metric has, which decides between gets and a scan.
	Index *index.Index
}

// Tables is the rows of all series. It implements tier.Tier, and is safe for concurrent use.
type Tables struct {
	layout format.Layout
	traits table.Traits
	index  *index.Index

	inReadOrder, inWriteOrder []cellTable
}

// Open names the tables without touching them.
func Open(options Options) *Tables {
	open := func(name string, holds role, precedence int) cellTable {
		return cellTable{Table: options.Table(name), role: holds, encoding: newEncoding(precedence)}
	}
	t := &Tables{layout: options.Layout, traits: options.Traits, index: options.Index}
	data := options.Set.DataTable
	if options.Set.AllPacked {
		t.inReadOrder = []cellTable{open(data, allPoints, 0)}
	} else {
		t.inReadOrder = []cellTable{open(data, stockPoints, 1), open(data+extraSuffix, otherPoints, 0)}
	}
	t.inWriteOrder = slices.Clone(t.inReadOrder)
	slices.Reverse(t.inWriteOrder)
	return t
}

// HasStockCells reports that a TSD could read the rows.
func (t *Tables) HasStockCells() bool { return t.inReadOrder[0].role == stockPoints }

// Expire implements tier.Tier. Stock cells go last, since they hide packed ones.
func (t *Tables) Expire(ctx context.Context, metrics []uint64, start, end int64) error {
	for bucket := range t.layout.Buckets() {
		ranges := BucketRanges(t.layout, bucket, metrics, start, end)
		for _, cells := range t.inWriteOrder {
			if err := cells.DeleteRanges(ctx, ranges); err != nil {
				return err
			}
		}
	}
	return nil
}

// FirstHour implements tier.Tier.
func (t *Tables) FirstHour(ctx context.Context, metrics []uint64, start, before int64) (first int64, err error) {
	first = before
	for _, cells := range t.inReadOrder {
		for bucket := range t.layout.Buckets() {
			first, err = t.firstHourInBucket(ctx, cells, bucket, metrics, start, first)
			if err != nil {
				return 0, err
			}
		}
	}
	return first, nil
}

// firstHourInBucket reads only each metric's first row, since its rows are in time order.
func (t *Tables) firstHourInBucket(
	ctx context.Context, cells cellTable, bucket int, metrics []uint64, start, first int64,
) (int64, error) {
	for len(metrics) > 0 && first > start {
		ranges := BucketRanges(t.layout, bucket, metrics, start, first)
		err := cells.Scan(ctx, ranges, KeysOnly, func(row table.Row) error {
			id, base, ok := t.layout.ParseKey(nil, row.Key)
			if !ok || !HoldsPoints(row) {
				return nil
			}
			first = base
			metrics = metrics[slices.Index(metrics, t.layout.Metric(format.TSUID(id)))+1:]
			return table.ErrEnough
		})
		if !errors.Is(err, table.ErrEnough) {
			return first, err
		}
	}
	return first, nil
}
