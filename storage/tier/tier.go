// Package tier is the contract between queries and the places where flushed points rest.
//
// Package rows is such a place. A query fetches from every tier in turn and merges
// what they give, and retention expires each. Another one joins those by implementing
// Tier and being listed in storage/parts.go. How it is filled, and how deletions reach
// it, is its own affair: flushes write only to rows.
package tier

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/promtsd/promtsd/storage/format"
)

// Tier holds flushed points. Every method is safe for concurrent use.
type Tier interface {
	// Fetch gives the request's sink every chunk that its series have in their hours.
	Fetch(ctx context.Context, request Request) error
	// FirstHour returns the first hour, from that of start up to but excluding before,
	// in which one of the sorted metrics has a point. If there is none it returns before.
	FirstHour(ctx context.Context, metrics []uint64, start, before int64) (int64, error)
	// Expire deletes the sorted metrics' points from one whole hour up to but excluding another.
	Expire(ctx context.Context, metrics []uint64, start, end int64) error
}

// Request asks a tier for the points of some series.
type Request struct {
	Series []*Series
	// Indexed says that the index lists every row. Then only Days have any.
	Indexed bool
	Days    []int64
	Sink    Sink
}

// Series is a series, where its points may be, and what has been fetched of them.
type Series struct {
	ID format.TSUID
	// First and Last are the starts of its first and last hour. It has none if First is above Last.
	First, Last int64
	Chunks      []Chunk
}

// NewSeries returns a series that has no hours yet.
func NewSeries(id format.TSUID) Series { return Series{ID: id, First: format.MaxTime, Last: -1} }

// Cover notes that the series may have points from one instant to another.
func (s *Series) Cover(from, to int64) {
	s.First = min(s.First, format.Base(from))
	s.Last = max(s.Last, format.Base(to))
}

// Hours counts those from First to Last.
func (s *Series) Hours() int { return int(max(0, (s.Last-s.First)/format.Hour+1)) }

// Sink takes what a tier fetches, from several goroutines.
type Sink interface {
	// Add takes a batch, whose slice is reused afterwards. An error ends the fetch.
	Add(ctx context.Context, batch []Fetched) error
	// Warn hears of damaged data that is left out.
	Warn(warning string)
}

// Fetched is a chunk on its way to its series.
type Fetched struct {
	Chunk
	ID format.TSUID
	// Owner is nil in a scan that looks for series.
	Owner *Series
}

// Chunk is some of one series' points, still encoded as their tier keeps them.
type Chunk struct {
	// Start is the first instant that it could hold.
	Start    int64
	Points   int
	Data     []byte
	Encoding *Encoding
}

// Size includes the chunk's slot in a list that grows by doubling.
func (c *Chunk) Size() int { return len(c.Data) + 2*int(unsafe.Sizeof(*c)) }

// Encoding is how to read the chunks of one table.
type Encoding struct {
	// Precedence decides between two chunks with one start that hold one instant. The higher wins.
	Precedence int
	// Decode adds a chunk's points to run. Of two for one instant, the later wins.
	Decode func(chunk *Chunk, run *format.Run) error
	// Annotations appends the JSON of each annotation that is stored with the points.
	Annotations func(dst [][]byte, chunk *Chunk) [][]byte
}

// Compare orders chunks so that, decoded in turn, the points that win come last.
func Compare(a, b Chunk) int {
	return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Encoding.Precedence, b.Encoding.Precedence))
}
