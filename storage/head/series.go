package head

import (
	"math"

	"github.com/promtsd/promtsd/storage/format"
)

// Ref is a series' number within its partition. Once an idle series is evicted,
// another may get its ref.
type Ref = uint32

// Series is a series that points can be appended to. It stays valid for ever.
type Series struct {
	id format.TSUID
	// The ref may be another series' by now, and the two would merge. So it is only a
	// hint, and every user of it compares the TSUID.
	ref       Ref
	partition uint8
}

// IsZero reports that s stands for no series.
func (s Series) IsZero() bool { return s.id == "" }

// ID returns the series' TSUID.
func (s Series) ID() format.TSUID { return s.id }

// Ref returns the ref that the series had when it was looked up.
func (s Series) Ref() Ref { return s.ref }

// Partition returns the number of the series' partition.
func (s Series) Partition() int { return int(s.partition) }

// Is compares the refs first, which spares reading the TSUIDs of two series.
func (s Series) Is(other Series) bool { return s.ref == other.ref && s.id == other.id }

// SeriesHour is a series with a point in the hour that begins at Base.
type SeriesHour struct {
	ID   format.TSUID
	Base int64
}

// memSeries is the head's state for one series. Its partition's lock guards it. It
// holds no pointer, so the collector need not read it.
type memSeries struct {
	flushed flushMemory
	// arrivalHour is the hour in which another adapter last wrote.
	arrivalHour int32
	// idleSince is in seconds since the head was made, and 0 while the series is in use.
	idleSince uint32

	stream format.Stream
	// earliest and last bound the points that are not deletions.
	earliest, last int64
	// lastRecord is the number of the last point's record.
	lastRecord    uint32
	count         uint32
	points        chain
	notInDayIndex bool
}

// flushMemory is what spares a flush from reading rows and repeating the index.
// Its hours are counted from 1970.
type flushMemory struct {
	// newest is the latest instant known to be in the series' rows.
	newest int64
	// indexedHour is an hour for which the index lists the series.
	indexedHour int32
	// readHour is an hour whose row was read, so that newest covers it.
	readHour int32
}

func hourOf(t int64) int32 { return int32(t / format.Hour) }

// indexesDayOf reports that the index is known to list the series in the day of t.
func (m *flushMemory) indexesDayOf(t int64) bool {
	return m.indexedHour != NoTime && format.DayStart(int64(m.indexedHour)*format.Hour) == format.DayStart(t)
}

func newMemSeries() memSeries {
	s := memSeries{arrivalHour: NoTime, flushed: flushMemory{newest: NoTime, indexedHour: NoTime, readHour: NoTime}}
	s.clearPoints()
	return s
}

func (s *memSeries) clearPoints() {
	s.points = chain{}
	s.stream = format.Stream{}
	s.lastRecord = 0
	s.count = 0
	s.earliest = math.MaxInt64
	s.last = NoTime
}

// needsDayIndex reports points in a day for which the index may not list the series.
func (s *memSeries) needsDayIndex() bool {
	if s.last == NoTime {
		return false
	}
	day := int64(s.flushed.indexedHour) / 24 * format.Day
	return s.flushed.indexedHour == NoTime || s.earliest < day || s.last >= day+format.Day
}
