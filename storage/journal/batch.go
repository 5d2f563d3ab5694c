package journal

import "github.com/promtsd/promtsd/storage/format"

// Series is a series that points can be appended to. It stays valid for ever.
type Series struct {
	id format.TSUID
	// place is where its partition's registry had it. Another series may be there
	// by now, so every user of it compares the TSUID.
	place     uint32
	partition uint8
}

// IsZero reports that s stands for no series.
func (s Series) IsZero() bool { return s.id == "" }

// ID returns the series' TSUID.
func (s Series) ID() format.TSUID { return s.id }

// is compares the places first, which spares reading the TSUIDs of two series.
func (s *Series) is(other *Series) bool { return s.place == other.place && s.id == other.id }

// Batch is points to append together. The zero value is ready.
type Batch struct {
	byPartition [][]entry
	size        int
	blobs       format.Run

	blocks  []block
	encoded []byte
}

type entry struct {
	series Series
	point  format.Point
}

// block is a run of one partition's entries of a batch.
type block struct {
	partition int
	entries   []entry
	points    []byte
}

// Add appends a point. Of two for one instant, the later wins.
func (b *Batch) Add(s Series, p format.Point, blob []byte) {
	for len(b.byPartition) <= int(s.partition) {
		b.byPartition = append(b.byPartition, nil)
	}
	// Filling the entry in place is faster than building one and copying it.
	entries := &b.byPartition[s.partition]
	*entries = append(*entries, entry{})
	e := &(*entries)[len(*entries)-1]
	e.series, e.point = s, b.blobs.Adopt(p, blob)
	b.size++
}

// Len returns the number of points.
func (b *Batch) Len() int { return b.size }

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	for i, entries := range b.byPartition {
		// Other cores have read these. Writing them in one sweep takes them back faster than Add would.
		clear(entries)
		b.byPartition[i] = entries[:0]
	}
	b.size = 0
	b.blobs.Reset()
}

// encode fills b.blocks. Their series are left to the writer, who numbers them.
func (b *Batch) encode() {
	b.blocks, b.encoded = b.blocks[:0], b.encoded[:0]
	for partition, entries := range b.byPartition {
		for len(entries) > 0 {
			start := len(b.encoded)
			count := b.encodePoints(entries)
			b.blocks = append(b.blocks, block{partition: partition, entries: entries[:count], points: b.encoded[start:]})
			entries = entries[count:]
		}
	}
}

// encodePoints appends one block's worth of points to b.encoded, and returns how many.
func (b *Batch) encodePoints(entries []entry) (count int) {
	var stream format.Stream
	out, full := b.encoded, len(b.encoded)+blockBytes
	for ; count < len(entries) && len(out) < full; count++ {
		e := &entries[count]
		if count == 0 || !e.series.is(&entries[count-1].series) {
			stream.Unrelated()
			full -= mostNameBytes(e.series.id)
		}
		out = stream.Append(out, &b.blobs, e.point)
	}
	b.encoded = out
	return count
}
