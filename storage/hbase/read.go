package hbase

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/tsuna/gohbase/filter"
	"github.com/tsuna/gohbase/pb"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage/table"
)

// A server caps a reply only for clients that announce a version, which we do
// not. So requests are sized by the rows that earlier ones returned.
const (
	minGetsPerCall, maxGetsPerCall = 32, 512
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
	perCall := min(max(len(keys)/callsPerServer+1, minGetsPerCall), maxGetsPerCall)
	rowBytes := t.rowBytes.Load()
	if rowBytes == 0 {
		rowBytes = unseenRowBytes
	}
	const getRow = 1
	get := encode(&pb.Get{Column: columns, TimeRange: timeRange, Filter: cellFilter})
	narrowing := len(get)
	var decoder decoder
	err = t.sender.run(ctx, batch{
		size: len(keys),
		key:  func(i int) []byte { return keys[i] },
		encode: func(m *multi, _ *conn, rows []routedRow) int {
			n := min(len(rows), perCall, int(callBytes/rowBytes)+1)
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

// serving reads a row of each region that the splits made. It is an attempt for persist.
func (t *Table) serving(ctx context.Context, splits [][]byte) error {
	keys := append([][]byte{{0}}, splits...)
	err := t.Get(ctx, keys, table.Filter{KeysOnly: true}, func(int, table.Row) error { return nil })
	if errors.Is(err, table.ErrNoTable) {
		return errors.New("another client has not finished creating it")
	}
	if failure, ok := errors.AsType[tableError](err); ok && retry.IsPermanent(failure.cause) {
		return retry.Permanent(err)
	}
	return err
}

// Scan implements table.Table. It fetches the next rows while it visits.
func (t *Table) Scan(ctx context.Context, ranges []table.Range, narrow table.Filter, visit func(table.Row) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := newScanner(t.pool, t.version, ranges, narrow)
	defer s.release()
	var block []byte
	fetch := func() error {
		return t.locator.retry(ctx, func(routes *routes) (err error) {
			block, err = s.next(ctx, routes)
			return err
		})
	}
	if s.done() {
		return nil
	}
	if err := fetch(); err != nil {
		return err
	}
	var decoder decoder
	for !s.done() {
		current := block
		fetched := make(chan error, 1)
		go func() { fetched <- fetch() }()
		visitErr := decoder.rows(current, visit)
		if visitErr != nil {
			cancel()
		}
		fetchErr := <-fetched // Even after a failure, since the fetch uses the scanner until it ends.
		if err := cmp.Or(visitErr, fetchErr); err != nil {
			return err
		}
	}
	return decoder.rows(block, visit)
}

// encodeFilter returns the parts of a Get or a Scan that narrow it. More than
// one range makes the server seek from each to the next.
func encodeFilter(
	narrow table.Filter, ranges []table.Range,
) (columns []*pb.Column, times *pb.TimeRange, encoded *pb.Filter, err error) {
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
