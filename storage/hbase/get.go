package hbase

import (
	"context"
	"math"

	"github.com/tsuna/gohbase/filter"
	"github.com/tsuna/gohbase/pb"

	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage/table"
)

// A server caps a reply only for clients that announce a version, which we do
// not. So requests are sized by the rows that earlier ones returned.
const (
	fewestGetsWorthACall, mostGetsPerCall = 32, 512
	// unseenRowBytes is the guess before any row has been fetched.
	unseenRowBytes = 64 << 10
)

// Get implements table.Table.
func (t *Table) Get(ctx context.Context, keys [][]byte, narrow table.Filter, visit func(int, table.Row) error) error {
	narrow.KeyPattern = ""
	columns, timeRange, cellFilter, err := encodeFilter(narrow, nil)
	if err != nil {
		return err
	}
	// A server works through a request on one thread, so give it several.
	share := min(max(len(keys)/callsPerServer+1, fewestGetsWorthACall), mostGetsPerCall)
	rowBytes := t.rowBytes.Load()
	if rowBytes == 0 {
		rowBytes = unseenRowBytes
	}
	const getRow = 1
	get := encode(&pb.Get{Column: columns, TimeRange: timeRange, Filter: cellFilter})
	narrowing := len(get)
	var decoder decoder
	err = t.run(ctx, batch{
		size: len(keys),
		key:  func(i int) []byte { return keys[i] },
		encode: func(m *multi, _ *conn, rows []placedRow) int {
			n := min(len(rows), share, int(callBytes/rowBytes)+1)
			for item, row := range rows[:n] {
				get = wire.Append(get[:narrowing], getRow, keys[row.i])
				m.add(m.group(row.region), item, actionGet, get)
			}
			return n
		},
		accept: func(i int, o outcome) error {
			// The estimate rises with one wide row, and sinks over many narrow ones.
			rowBytes = max(rowBytes-rowBytes/32, int64(len(o.cells)), 1)
			return decoder.rows(o.cells, func(row table.Row) error { return visit(i, row) })
		},
	})
	t.rowBytes.Store(rowBytes)
	return err
}

// encodeFilter returns the parts of a Get or a Scan that narrow it. More than
// one range makes the server seek from each to the next.
func encodeFilter(narrow table.Filter, ranges []table.Range) (columns []*pb.Column, times *pb.TimeRange, encoded *pb.Filter, err error) {
	if narrow.Family != "" {
		columns = []*pb.Column{{Family: []byte(narrow.Family)}}
	}
	if narrow.Since > 0 {
		times = &pb.TimeRange{From: new(uint64(narrow.Since)), To: new(uint64(math.MaxInt64))}
	}
	var filters []filter.Filter
	if len(ranges) > 1 {
		rowRanges := make([]*filter.RowRange, len(ranges))
		for i, r := range ranges {
			rowRanges[i] = filter.NewRowRange(present(r.Start), present(r.Stop), true, false)
		}
		filters = append(filters, filter.NewMultiRowRangeFilter(rowRanges))
	}
	if narrow.KeyPattern != "" {
		const dotMatchesAll = 32
		pattern := filter.NewRegexStringComparator(narrow.KeyPattern, dotMatchesAll, "ISO-8859-1", "JAVA")
		filters = append(filters, filter.NewRowFilter(filter.NewCompareFilter(filter.Equal, pattern)))
	}
	if narrow.KeysOnly {
		filters = append(filters, filter.NewKeyOnlyFilter(false))
	}
	switch len(filters) {
	case 0:
	case 1:
		encoded, err = filters[0].ConstructPBFilter()
	default:
		encoded, err = filter.NewList(filter.MustPassAll, filters...).ConstructPBFilter()
	}
	return columns, times, encoded, err
}
