package embedded

import (
	"bytes"
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// A compaction frees its inputs only when it ends, and holds other compactions
// back until then. So the tables are compacted in slices of about this size.
const sliceBytes = 16 << 20

// reclaim compacts the tables once a fifth of their bytes has been deleted.
// Pebble alone frees them only as further writes come, and a compaction for
// each deletion would rewrite far more than it freed.
func (s *Store) reclaim(ctx context.Context, deleted []pebble.KeyRange) error {
	for _, span := range deleted {
		size, err := s.db.EstimateDiskUsage(span.Start, span.End)
		if err != nil {
			return err
		}
		s.deleted.Add(size)
	}
	start, end := []byte{catalogPrefix}, []byte{transientPrefix}
	total, err := s.db.EstimateDiskUsage(start, end)
	if err != nil || s.deleted.Load() <= total/5 {
		return err
	}
	s.deleted.Store(0)
	levels, err := s.db.SSTables(pebble.WithKeyRangeFilter(start, end))
	if err != nil {
		return err
	}
	for _, stop := range append(sliceStops(slices.Concat(levels...)), end) {
		if bytes.Compare(start, stop) >= 0 {
			continue
		}
		from := start
		if err := s.disk.await(func() error { return s.db.Compact(ctx, from, stop, false) }); err != nil {
			return err
		}
		start = stop
	}
	return nil
}

// sliceStops returns the keys, in order, up to which each slice of the files reaches.
func sliceStops(files []pebble.SSTableInfo) (stops [][]byte) {
	slices.SortFunc(files, func(a, b pebble.SSTableInfo) int { return bytes.Compare(a.Largest.UserKey, b.Largest.UserKey) })
	var size uint64
	for _, file := range files {
		size += file.Size
		if size >= sliceBytes {
			stops = append(stops, file.Largest.UserKey)
			size = 0
		}
	}
	return stops
}
