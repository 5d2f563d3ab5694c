package head

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/promtsd/promtsd/storage/format"
)

// ErrFull refuses a write to a partition that has used up its room.
var ErrFull = errors.New("flushing has fallen behind")

const (
	recordBytes = int(unsafe.Sizeof(RecordID{}))
	// arrivalBytes is what an arrival counts for while it waits.
	arrivalBytes = 32
)

// seriesSize is what a series takes, besides its points.
func seriesSize(id format.TSUID) int64 {
	const listed = 24 // in the registry's index, and its metric's list
	return int64(unsafe.Sizeof(memSeries{})) + listed + int64(len(id))
}

// memory counts the head's bytes.
type memory struct {
	limit int64
	// points is what a flush frees, and series is the rest.
	points, series atomic.Int64
}

func (m *memory) free() int64 { return max(0, m.limit-m.points.Load()-m.series.Load()) }

func (m *memory) pressed() bool { return m.points.Load() > min(m.limit/4, m.free()/2) }

// shortOfRoom reports that idle series must go at once.
func (m *memory) shortOfRoom() bool { return m.series.Load() > m.limit/2 }

// outOfRoom reports that even the series which a flush has just emptied must go.
func (m *memory) outOfRoom() bool { return m.series.Load() > m.limit/4*3 }
