package journal

import (
	"slices"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
)

// A block is closed once it may take this many bytes.
const blockBytes = 1 << 20

// Batch is points to append together. The zero value is ready.
type Batch struct {
	byPartition [][]head.Entry
	size        int
	blobs       format.Run

	blocks []block
	// encoded holds the points of all the blocks.
	encoded []byte
}

// block is a run of one partition's entries of a batch, with their points encoded.
type block struct {
	partition int
	entries   []head.Entry
	points    []byte
}

// Add appends a point. Of two for one instant, the later wins.
func (b *Batch) Add(s head.Series, p format.Point, blob []byte) {
	for len(b.byPartition) <= s.Partition() {
		b.byPartition = append(b.byPartition, nil)
	}
	// Filling the entry in place is faster than building one and copying it.
	entries := &b.byPartition[s.Partition()]
	*entries = append(*entries, head.Entry{})
	added := &(*entries)[len(*entries)-1]
	added.Series = s
	added.Point = b.blobs.Adopt(p, blob)
	b.size++
}

// Len returns the number of points.
func (b *Batch) Len() int { return b.size }

// DropStarts takes the start times off the points. It does so only if none is a delta,
// which would then pass for a running total, and reports whether it did.
func (b *Batch) DropStarts() bool {
	isDelta := func(e head.Entry) bool { return e.Point.Start.IsDelta() }
	for _, entries := range b.byPartition {
		if slices.ContainsFunc(entries, isDelta) {
			return false
		}
	}
	for _, entries := range b.byPartition {
		for i := range entries {
			entries[i].Point.Start = 0
		}
	}
	return true
}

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
	b.blocks = b.blocks[:0]
	b.encoded = b.encoded[:0]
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
func (b *Batch) encodePoints(entries []head.Entry) (count int) {
	var stream format.Stream
	out := b.encoded
	full := len(out) + blockBytes
	for count < len(entries) && len(out) < full {
		e := &entries[count]
		if count == 0 || !e.Series.Is(entries[count-1].Series) {
			stream.Unrelated()
			full -= maxNameBytes(e.Series.ID())
		}
		out = stream.Append(out, &b.blobs, e.Point)
		count++
	}
	b.encoded = out
	return count
}
