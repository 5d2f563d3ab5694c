package read

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/tier"
)

// Stored is one series' data, fetched but still encoded.
type Stored struct {
	selector  *Selector
	id        format.TSUID
	chunks    []tier.Chunk
	sorting   sync.Once
	unflushed *head.Snapshot
}

// Empty reports that the series certainly has no point and no annotation.
func (s *Stored) Empty() bool { return len(s.chunks) == 0 && s.unflushed.Empty() }

// decodedSize bounds the memory that Decode takes.
func (s *Stored) decodedSize() int {
	const pointBytes = int(unsafe.Sizeof(format.Point{}))
	size := s.unflushed.Count*pointBytes + s.unflushed.Size()
	for i := range s.chunks {
		size += s.chunks[i].Points*pointBytes + len(s.chunks[i].Data)
	}
	return size
}

// sortedChunks sorts on first use, so that a query's shards share the work.
func (s *Stored) sortedChunks() []tier.Chunk {
	s.sorting.Do(func() { slices.SortFunc(s.chunks, tier.Compare) })
	return s.chunks
}

// Decode resets run to the series' points in range, in time order. It may be
// called again, and from several goroutines.
func (s *Stored) Decode(run *format.Run) error {
	if err := s.decodeAll(run); err != nil {
		return err
	}
	wantsExemplars := s.selector.Exemplars
	if run.HasBlobs() || wantsExemplars {
		isUnwanted := func(p format.Point) bool { return (p.Kind == format.Exemplar) != wantsExemplars }
		run.Points = slices.DeleteFunc(run.Points, isUnwanted)
	}
	return nil
}

// decodeAll gives samples and exemplars together. The head's come last, so they win.
func (s *Stored) decodeAll(run *format.Run) error {
	chunks := s.sortedChunks()
	count := s.unflushed.Count
	for i := range chunks {
		count += chunks[i].Points
	}
	run.Reset()
	run.Points = slices.Grow(run.Points, count)
	for i := range chunks {
		if err := chunks[i].Encoding.Decode(&chunks[i], run); err != nil {
			return fmt.Errorf("series %s, %w", s.id, err)
		}
	}
	s.unflushed.Read(run)
	inRange := format.Clip(run.Settle(run.Points), s.selector.Start, s.selector.End)
	// Moving the points to the front keeps all of the run's memory for its next use.
	if len(inRange) > 0 && &inRange[0] != &run.Points[0] {
		copy(run.Points, inRange)
	}
	run.Points = run.Points[:len(inRange)]
	return nil
}

// Annotations returns the JSON of the annotations that are stored with the series' points.
func (s *Stored) Annotations() [][]byte {
	var values [][]byte
	chunks := s.sortedChunks()
	for i := range chunks {
		values = chunks[i].Encoding.Annotations(values, &chunks[i])
	}
	return values
}
