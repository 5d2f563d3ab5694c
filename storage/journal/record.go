package journal

import (
	"encoding/binary"
	"errors"

	"github.com/promtsd/promtsd/storage/format"
)

// A record's key is partition | writer | sequence, and its value is its stamp
// and then blocks, each after its length. A block is entries: a TSUID and a
// point, each coded against the one before. Numbering series would save a third
// of the bytes, but then a record could not be read or deleted alone.
const (
	recordKeySize = 1 + 8 + 8
	// A block is closed once it has this many bytes.
	blockBytes = 1 << 20
	// A record takes no more blocks once it has this many bytes.
	recordBytes = 4 << 20
)

var errDamagedRecord = errors.New("the record is damaged")

// recordID says who wrote a record, and when.
type recordID struct {
	writer, sequence uint64
	stamp            int64
}

func recordKey(partition byte, writer, sequence uint64) []byte {
	key := append(make([]byte, 0, recordKeySize), partition)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key, writer), sequence)
}

// Batch is points to append together. The zero value is ready.
type Batch struct {
	run    format.Run
	series []*Series

	byPartition [][]int32
	blocks      []block
	encoded     []byte
	ids         idCoder
	// prefetched sums bytes that were read only to bring them into the cache, in
	// the order in which they lie.
	prefetched byte
}

// block is a run of one partition's entries of a batch.
type block struct {
	partition int
	entries   []int32
	data      []byte
}

// Add appends a point. Of two for one instant, the later wins.
func (b *Batch) Add(s *Series, p format.Point, blob []byte) {
	b.run.Add(p, blob)
	b.series = append(b.series, s)
}

// Len returns the number of points.
func (b *Batch) Len() int { return len(b.series) }

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	b.run.Reset()
	clear(b.series)
	b.series = b.series[:0]
}

// encode fills b.blocks.
func (b *Batch) encode(partitions int) {
	if len(b.byPartition) != partitions {
		b.byPartition = make([][]int32, partitions)
	}
	for i := range b.byPartition {
		b.byPartition[i] = b.byPartition[i][:0]
	}
	for i, s := range b.series {
		b.byPartition[s.partition] = append(b.byPartition[s.partition], int32(i))
		b.prefetched += s.id[len(s.id)-1]
	}
	b.blocks, b.encoded = b.blocks[:0], b.encoded[:0]
	for partition, entries := range b.byPartition {
		for len(entries) > 0 {
			start := len(b.encoded)
			count := b.encodeEntries(entries)
			b.blocks = append(b.blocks, block{partition: partition, entries: entries[:count], data: b.encoded[start:]})
			entries = entries[count:]
		}
	}
}

// encodeEntries appends one block's worth of entries to b.encoded, and returns how many.
func (b *Batch) encodeEntries(entries []int32) (count int) {
	var stream format.Stream
	b.ids.reset()
	out, full := b.encoded, len(b.encoded)+blockBytes
	for ; count < len(entries) && len(out) < full; count++ {
		var other bool
		i := entries[count]
		if out, other = b.ids.append(out, b.series[i].id); other {
			stream.Unrelated()
		}
		out = stream.Append(out, &b.run, b.run.Points[i])
	}
	b.encoded = out
	return count
}

// decoded is a record that was read back.
type decoded struct {
	id  recordID
	run format.Run
	// series holds each point's TSUID, or nothing where the series repeats.
	series [][]byte
}

func decodeRecord(key, value []byte, layout format.Layout) (*decoded, error) {
	if len(key) != recordKeySize || len(value) < 8 {
		return nil, errDamagedRecord
	}
	d := &decoded{id: recordID{
		writer:   binary.BigEndian.Uint64(key[1:]),
		sequence: binary.BigEndian.Uint64(key[9:]),
		stamp:    int64(binary.BigEndian.Uint64(value)),
	}}
	for rest := value[8:]; len(rest) > 0; {
		var entries []byte
		var ok bool
		if entries, rest, ok = cutSized(rest); !ok || !d.decodeEntries(entries, layout) {
			return nil, errDamagedRecord
		}
	}
	return d, nil
}

func (d *decoded) decodeEntries(entries []byte, layout format.Layout) bool {
	var stream format.Stream
	var ids idCoder
	var kept []byte
	for len(entries) > 0 {
		id, rest, ok := ids.read(entries)
		if !ok || !layout.ValidID(ids.length) {
			return false
		}
		if id != nil {
			stream.Unrelated()
		}
		if entries, ok = stream.Read(&d.run, rest); !ok {
			return false
		}
		kept = append(kept, id...)
		d.series = append(d.series, kept[len(kept)-len(id):])
	}
	return true
}

// cutSized splits off bytes that follow their length.
func cutSized(b []byte) (field, rest []byte, ok bool) {
	length, size := binary.Uvarint(b)
	if size <= 0 || length > uint64(len(b)-size) {
		return nil, nil, false
	}
	return b[size : size+int(length)], b[size+int(length):], true
}
