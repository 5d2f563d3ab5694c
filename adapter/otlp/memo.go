package otlp

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/prometheus/config"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/internal/dense"
	"github.com/promtsd/promtsd/storage/metadata"
)

const (
	// A full memo is replaced, to be rid of streams that have ended. But it
	// lasts this long, or too many live streams would only evict one another.
	minMemoLife = 10 * time.Minute
	// maxSeriesBytes bounds the keys of one stream's series together.
	maxSeriesBytes = 1 << 20
	// These are what a part and a stream take beside their texts.
	partBytes   = 192
	streamBytes = 40
)

var (
	errUnknown = errors.New("the request holds something that is not in the memo")
	errFull    = errors.New("the memo is full")
)

// memo is what the translator has made of the keys of a walk, under one otlp block.
// A hit compares the whole key, so two streams never merge.
type memo struct {
	block config.OTLPConfig
	seed  maphash.Seed
	began time.Time
	full  atomic.Bool

	// mu is held for a whole walk.
	mu    sync.RWMutex
	room  int // in bytes
	parts map[string]*part
	// streams lie in the order of their first arrival, which senders repeat.
	streams dense.List[stream]
	byHash  dense.Index
	texts   dense.Strings
}

// part is a resource, a scope or a metric.
type part struct {
	number uint32
	// temporality is a metric's.
	temporality pmetric.AggregationTemporality
	// metadata is a metric's once it has had a point, or that of a resource's target_info.
	metadata metadata.Metadata
	// targetInfo is the key of a resource's, if it has one.
	targetInfo string
}

type stream struct {
	key dense.Ref
	// series has the labels key of each of a point's values, after its length.
	series dense.Ref
}

func newMemo(block config.OTLPConfig, bytes int) *memo {
	return &memo{block: block, seed: maphash.MakeSeed(), began: time.Now(), room: bytes, parts: map[string]*part{}}
}

func (m *memo) isSpent() bool { return m.full.Load() && time.Since(m.began) > minMemoLife }

func (m *memo) hash(key []byte) uint32 { return uint32(maphash.Bytes(m.seed, key)) }

// find returns the position of a point's stream. It tries a guess first, which needs no hashing.
func (m *memo) find(key []byte, guess uint32) (position uint32, found bool) {
	if guess < m.streams.Len() && m.matches(guess, key) {
		return guess, true
	}
	for candidate := range m.byHash.Find(m.hash(key)) {
		if m.matches(*candidate, key) {
			return *candidate, true
		}
	}
	return 0, false
}

func (m *memo) matches(position uint32, key []byte) bool {
	return m.texts.At(m.streams.At(position).key) == string(key)
}

// seriesAt returns a stream's series, for cutSeries. They stay valid without the lock.
func (m *memo) seriesAt(position uint32) string { return m.texts.At(m.streams.At(position).series) }

func appendSeries(series []byte, key string) []byte {
	return append(binary.LittleEndian.AppendUint32(series, uint32(len(key))), key...)
}

func cutSeries(series string) (key, rest string) {
	end := 4 + binary.LittleEndian.Uint32([]byte(series[:4]))
	return series[4:end], series[end:]
}

func (m *memo) reserve(bytes int) error {
	if bytes > m.room {
		m.full.Store(true)
		return errFull
	}
	m.room -= bytes
	return nil
}

func (m *memo) addPart(key []byte, added *part) error {
	// A metric's metadata takes about as much as its key.
	if err := m.reserve(partBytes + 2*len(key) + len(added.targetInfo)); err != nil {
		return err
	}
	added.number = uint32(len(m.parts))
	m.parts[string(key)] = added
	return nil
}

func (m *memo) addStream(key, series []byte) error {
	if len(series) > maxSeriesBytes {
		return nil
	}
	if err := m.reserve(streamBytes + len(key) + len(series)); err != nil {
		return err
	}
	added, position := m.streams.Add()
	added.key = m.texts.Add(ingest.Borrow(key))
	added.series = m.texts.Add(ingest.Borrow(series))
	m.byHash.Add(m.hash(key), position)
	return nil
}
