package rows

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/tier"
)

// Scan asks for the rows of series that are not known beforehand.
type Scan struct {
	// Metrics is sorted. Start and End are inclusive.
	Metrics    []uint64
	Start, End int64
	// KeysOnly leaves the chunks without data.
	KeysOnly bool
	// KeyPattern lets region servers drop rows that Wanted would.
	KeyPattern string
	Wanted     func(format.TSUID) bool
	Sink       tier.Sink
}

// Scan gives the wanted rows to the sink, with no owners.
func (t *Tables) Scan(ctx context.Context, scan Scan) error {
	filter := table.Filter{Family: format.Family, KeysOnly: scan.KeysOnly, KeyPattern: scan.KeyPattern}
	var ownerOf ownerFunc = func(id format.TSUID) (*tier.Series, bool) { return nil, scan.Wanted(id) }
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readWorkers())
	for _, ranges := range ParallelRanges(t.layout, scan.Metrics, scan.Start, scan.End) {
		group.Go(func() error { return t.scanRanges(ctx, ranges, filter, ownerOf, scan.Sink) })
	}
	return group.Wait()
}

// ownerFunc says whether a series' rows are wanted and, if that is known, by whom.
type ownerFunc func(id format.TSUID) (owner *tier.Series, wanted bool)

// scanRanges hands the wanted rows of each table to the sink.
func (t *Tables) scanRanges(
	ctx context.Context, ranges []table.Range, filter table.Filter, ownerOf ownerFunc, sink tier.Sink,
) error {
	rows := copier{sink: sink, keysOnly: filter.KeysOnly}
	var idBuffer []byte
	for _, cells := range t.inReadOrder {
		err := cells.Scan(ctx, ranges, filter, func(row table.Row) error {
			id, base, ok := t.layout.ParseKey(idBuffer[:0], row.Key)
			idBuffer = id
			if !ok {
				sink.Warn(fmt.Sprintf("row %X is left out: its key has an impossible length", row.Key))
				return nil
			}
			owner, wanted := ownerOf(format.BorrowID(id))
			if !wanted {
				return nil
			}
			chunk := tier.Chunk{Start: base, Encoding: cells.encoding}
			rows.copyRow(row, tier.Fetched{Chunk: chunk, ID: rows.copyID(id), Owner: owner})
			return rows.deliverIfFull(ctx)
		})
		if err != nil {
			return err
		}
	}
	return rows.deliver(ctx)
}
