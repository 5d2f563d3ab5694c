package rows

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// These filters read the cells of points and annotations, with and without their values.
var (
	WholeCells = table.Filter{Family: format.Family}
	KeysOnly   = table.Filter{Family: format.Family, KeysOnly: true}
)

// HoldsPoints reports a row that has more than annotations.
func HoldsPoints(row table.Row) bool {
	return slices.ContainsFunc(row.Cells, func(cell table.Cell) bool { return format.HoldsPoints(cell.Qualifier) })
}

// readWorkers overlaps one read's wait for the store with another's decoding.
func readWorkers() int { return 2 * runtime.GOMAXPROCS(0) }

// BucketRanges returns the sorted metrics' rows in one salt bucket, from the hour of
// start up to but excluding the hour of stop.
func BucketRanges(layout format.Layout, bucket int, metrics []uint64, start, stop int64) []table.Range {
	ranges := make([]table.Range, len(metrics))
	for i, metric := range metrics {
		ranges[i].Start = layout.RowPrefix(nil, bucket, metric, start)
		ranges[i].Stop = layout.RowPrefix(nil, bucket, metric, stop)
	}
	return ranges
}

// ParallelRanges divides the sorted metrics' rows, from the hour of first to that of
// last, into scans that can run side by side.
func ParallelRanges(layout format.Layout, metrics []uint64, first, last int64) [][]table.Range {
	hours := last/format.Hour - first/format.Hour + 1
	parts := min(hours, int64(max(1, readWorkers()/layout.Buckets())))
	startOf := func(part int64) int64 { return first + hours*part/parts*format.Hour }
	var scans [][]table.Range
	for bucket := range layout.Buckets() {
		for part := range parts {
			scans = append(scans, BucketRanges(layout, bucket, metrics, startOf(part), startOf(part+1)))
		}
	}
	return scans
}

// SampleKeys returns keys of rows with points from all over a data table. The
// first rows alone would share one salt.
func SampleKeys(ctx context.Context, data table.Table, layout format.Layout) ([][]byte, error) {
	const stops, rowsPerStop = 40, 16
	var keys [][]byte
	// Each stop begins past every key that shares so many bytes with the last one.
	for _, prefixBytes := range []int{1, max(2, layout.SaltWidth)} {
		var start []byte
		for range stops {
			found, err := firstKeys(ctx, data, start, rowsPerStop)
			if err != nil {
				return nil, err
			}
			keys = append(keys, found...)
			if len(found) < rowsPerStop {
				break
			}
			last := found[len(found)-1]
			start = table.Prefix(last[:min(prefixBytes, len(last))]).Stop
			if start == nil {
				break
			}
		}
	}
	return keys, nil
}

// firstKeys returns the keys of up to count rows with points, from start on.
func firstKeys(ctx context.Context, data table.Table, start []byte, count int) ([][]byte, error) {
	var keys [][]byte
	err := data.Scan(ctx, []table.Range{{Start: start}}, KeysOnly, func(row table.Row) error {
		if HoldsPoints(row) {
			keys = append(keys, bytes.Clone(row.Key))
		}
		if len(keys) == count {
			return table.ErrEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, table.ErrEnough) {
		return nil, err
	}
	return keys, nil
}
