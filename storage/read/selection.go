package read

import (
	"context"
	"runtime"
	"sync"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/tier"
)

// Each holds at most streamRows rows at a time, or about streamBytes, unless one series has more.
const (
	streamRows  = 16 << 10
	streamBytes = 16 << 20
)

// Selection is the result of Select.
type Selection struct {
	// Series is sorted by labels. The index knows days or hours, not instants, so
	// a series may turn out to have no point in range.
	Series []Match

	selector Selector
	tiers    []tier.Tier
	warnings *warnings

	// The finder sets these. found is in the order of Series.
	found []*candidate
	// indexed says that only days have rows.
	indexed bool
	days    []int64
	// prefetched says that the series have their chunks already.
	prefetched bool
}

func newSelection(sources *Sources, selector Selector) *Selection {
	return &Selection{selector: selector, tiers: sources.Tiers, warnings: &warnings{counter: sources.Damaged}}
}

// finish follows the finder's work.
func (s *Selection) finish() {
	s.Series = make([]Match, len(s.found))
	for i, c := range s.found {
		s.Series[i] = c.match()
	}
}

// Range returns the selector's first and last instant, narrowed to those that can be stored.
func (s *Selection) Range() (start, end int64) { return s.selector.Start, s.selector.End }

// Warnings names the damaged cells and the nameless UIDs met so far.
func (s *Selection) Warnings() []string { return s.warnings.list() }

// Load fetches every series' data. The result is in the order of s.Series. Call it once.
func (s *Selection) Load(ctx context.Context) ([]Stored, error) {
	loaded, _, err := s.load(ctx, s.found)
	return loaded, err
}

// Visitor hears of a series and its points. The run is reused.
type Visitor = func(m Match, run *format.Run) error

// Each visits the series that have a point in range, in order, and holds only a
// few of them in memory at a time.
func (s *Selection) Each(ctx context.Context, visit Visitor) error {
	return s.each(ctx, (*Stored).Decode, visit)
}

// EachWithExemplars is Each with samples and exemplars together in one run.
func (s *Selection) EachWithExemplars(ctx context.Context, visit Visitor) error {
	return s.each(ctx, (*Stored).decodeAll, visit)
}

func (s *Selection) each(ctx context.Context, decode func(*Stored, *format.Run) error, visit Visitor) error {
	// Nothing tells how large rows are until some are read, so batches start small.
	const firstRows, growth = 16, 32
	var run format.Run
	wantedRows := firstRows
	for rest := s.found; len(rest) > 0; {
		batch, rowCount := firstWithRows(rest, wantedRows)
		rest = rest[len(batch):]
		loaded, bytes, err := s.load(ctx, batch)
		if err != nil {
			return err
		}
		for i, c := range batch {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := decode(&loaded[i], &run); err != nil {
				return err
			}
			if !s.prefetched {
				c.Chunks = nil
			}
			if len(run.Points) == 0 {
				continue
			}
			if err := visit(c.match(), &run); err != nil {
				return err
			}
		}
		memlimit.Release(ctx, bytes)
		rowsThatFit := rowCount * streamBytes / (bytes + 1)
		wantedRows = max(1, min(streamRows, growth*rowCount, rowsThatFit))
	}
	return nil
}

// firstWithRows returns the fewest series that have the wanted rows between them, and how many they have.
func firstWithRows(series []*candidate, wanted int) (first []*candidate, rowCount int) {
	for i, c := range series {
		rowCount += max(1, c.Hours())
		if rowCount >= wanted {
			return series[:i+1], rowCount
		}
	}
	return series, rowCount
}

// load also returns the memory that it has declared for the series.
func (s *Selection) load(ctx context.Context, series []*candidate) (loaded []Stored, bytes int, err error) {
	if err := s.selector.charge(0, s.pointsInHand(series)); err != nil {
		return nil, 0, err
	}
	if !s.prefetched {
		bytes, err = s.fetch(ctx, series)
		if err != nil {
			return nil, 0, err
		}
	}
	loaded = make([]Stored, len(series))
	largest := 0
	for i, c := range series {
		loaded[i] = Stored{selector: &s.selector, id: c.ID, chunks: c.Chunks, unflushed: &c.unflushed}
		largest = max(largest, loaded[i].decodedSize())
	}
	// Each core decodes one series at a time, and its reader keeps a copy of the samples.
	decoding := 2 * largest * min(len(series), runtime.GOMAXPROCS(0))
	return loaded, bytes + decoding, memlimit.Hold(ctx, decoding)
}

// pointsInHand counts those that need no fetch.
func (s *Selection) pointsInHand(series []*candidate) int {
	points := 0
	for _, c := range series {
		points += c.unflushed.Count
		if !s.prefetched {
			continue
		}
		for i := range c.Chunks {
			points += c.Chunks[i].Points
		}
	}
	return points
}

// fetch gives the series their chunks, and returns the memory that it has declared for them.
func (s *Selection) fetch(ctx context.Context, series []*candidate) (int, error) {
	sink := &chunkSink{warnings: s.warnings, selector: &s.selector}
	request := tier.Request{Series: make([]*tier.Series, len(series)), Indexed: s.indexed, Days: s.days, Sink: sink}
	for i, c := range series {
		c.Chunks = nil
		request.Series[i] = &c.Series
	}
	for _, from := range s.tiers {
		if err := from.Fetch(ctx, request); err != nil {
			return 0, err
		}
	}
	return sink.bytes, nil
}

// chunkSink gives fetched chunks to their series, and charges the query for them.
type chunkSink struct {
	*warnings
	selector *Selector

	mu    sync.Mutex // guards bytes, and the series' chunks
	bytes int
}

// Add implements part of tier.Sink.
func (s *chunkSink) Add(ctx context.Context, batch []tier.Fetched) error {
	points, bytes := 0, 0
	s.mu.Lock()
	for i := range batch {
		fetched := &batch[i]
		fetched.Owner.Chunks = append(fetched.Owner.Chunks, fetched.Chunk)
		points += fetched.Points
		bytes += fetched.Size()
	}
	s.bytes += bytes
	s.mu.Unlock()
	if err := s.selector.charge(0, points); err != nil {
		return err
	}
	return memlimit.Hold(ctx, bytes)
}
