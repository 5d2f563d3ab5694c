package journal

import (
	"encoding/binary"
	"errors"

	"github.com/klauspost/compress/s2"

	"github.com/promtsd/promtsd/storage/format"
)

// A record's key is partition | writer | sequence, and its value is its stamp
// and then blocks, each compressed and after its length. A block is entries: a
// TSUID after its length, or length 0 for the same series again, and a point.
// Records name series in full, so that each can be read and deleted alone.
const (
	recordKeySize = 1 + 8 + 8
	// A block is closed once it has this many bytes, before compression.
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
	raw, packed []byte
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
	}
	b.blocks, b.packed = b.blocks[:0], b.packed[:0]
	for partition, entries := range b.byPartition {
		for len(entries) > 0 {
			count := b.encodeEntries(entries)
			start := len(b.packed)
			b.packed = append(b.packed, make([]byte, s2.MaxEncodedLen(len(b.raw)))...)
			data := s2.Encode(b.packed[start:], b.raw)
			b.packed = b.packed[:start+len(data)]
			b.blocks = append(b.blocks, block{partition: partition, entries: entries[:count], data: data})
			entries = entries[count:]
		}
	}
}

// encodeEntries writes one block's worth of entries to b.raw, and returns how many.
func (b *Batch) encodeEntries(entries []int32) int {
	var stream format.Stream
	var previous *Series
	raw, count := b.raw[:0], 0
	for ; count < len(entries) && len(raw) < blockBytes; count++ {
		i := entries[count]
		if s := b.series[i]; s == previous {
			raw = append(raw, 0)
		} else {
			raw = append(binary.AppendUvarint(raw, uint64(len(s.id))), s.id...)
			stream.Unrelated()
			previous = s
		}
		raw = stream.Append(raw, &b.run, b.run.Points[i])
	}
	b.raw = raw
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
		var data []byte
		var ok bool
		if data, rest, ok = cutSized(rest); !ok {
			return nil, errDamagedRecord
		}
		if size, err := s2.DecodedLen(data); err != nil || size > recordBytes {
			return nil, errDamagedRecord
		}
		raw, err := s2.Decode(nil, data)
		if err != nil || !d.decodeEntries(raw, layout) {
			return nil, errDamagedRecord
		}
	}
	return d, nil
}

func (d *decoded) decodeEntries(raw []byte, layout format.Layout) bool {
	var stream format.Stream
	for first := true; len(raw) > 0; first = false {
		id, rest, ok := cutSized(raw)
		if !ok || (first || len(id) > 0) && !layout.ValidID(len(id)) {
			return false
		}
		if len(id) > 0 {
			stream.Unrelated()
		}
		if raw, ok = stream.Read(&d.run, rest); !ok {
			return false
		}
		d.series = append(d.series, id)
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
