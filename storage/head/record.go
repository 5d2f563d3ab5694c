package head

import (
	"github.com/promtsd/promtsd/storage/format"
)

// Ticket is a write's turn among all writes: of two points for one instant, that
// with the higher ticket wins. It is no time, although format 1 took it from a clock, in
// microseconds. Every time in promtsd is in milliseconds.
type Ticket int64

// RecordID says who wrote one of the journal's records, and when its turn is.
type RecordID struct {
	Writer, Sequence uint64
	Ticket           Ticket
}

// Entry is a point of a series.
type Entry struct {
	Series Series
	Point  format.Point
}

// Part is some entries of a record, and the run that holds their blobs.
type Part struct {
	Blobs   *format.Run
	Entries []Entry
}

// Decoded is the points of a record that was read back from the journal.
type Decoded struct {
	Run format.Run
	// Series holds each point's TSUID, or nothing where the series repeats.
	Series [][]byte
}
