package journal

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

var testLayout = format.Layout{MetricWidth: 1, TagKeyWidth: 1, TagValueWidth: 1}

// recordOf makes the record that a writer would, and returns its entries.
func recordOf(w *writer, batches ...*Batch) (value []byte, parts []part) {
	var waiting []*waiter
	for _, b := range batches {
		b.encode()
		waiting = append(waiting, &waiter{batch: b, blocks: b.blocks})
	}
	w.draft(waiting)
	record := &w.records[0]
	parts, record.parts = record.parts, nil
	return record.value, parts
}

func newTestWriter(exclusive bool) *writer {
	w := &writer{journal: &Journal{partitions: make([]*Partition, 1), options: Options{Exclusive: exclusive}}}
	w.renew()
	return w
}

func TestRecordsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	// Two pairs share a place, and one series has two, as after evictions.
	series := []Series{
		{id: "a"}, {id: "a\x00\x00", place: 1}, {id: "bkvlw", place: 2}, {id: "akvlwmxnyoz", place: 3}, {id: "akvlwmxnYoz", place: 3},
		{id: format.TSUID(strings.Repeat("long id", 41))}, {id: "a", place: 9},
	}
	for _, exclusive := range []bool{false, true} {
		w := newTestWriter(exclusive)
		var names nameReader
		for round := range 300 {
			batches := []*Batch{{}, {}}
			for i := range 1 + random.IntN(50) {
				p := format.Point{T: random.Int64N(format.MaxTime), Bits: random.Uint64() >> random.IntN(64), Kind: format.Kind(random.IntN(6))}
				blob := make([]byte, random.IntN(8))
				if round == 0 { // spills into several blocks
					blob = make([]byte, format.MaxBlobBytes)
				}
				batches[random.IntN(2)].Add(series[(i+random.IntN(2))%len(series)], p, blob)
			}
			if random.IntN(20) == 0 {
				w.records[0].names.forget()
			}
			if !exclusive || w.records[0].names.count == 0 {
				names = nameReader{}
			}
			value, parts := recordOf(w, batches...)
			record, err := decodeRecord(recordID{writer: 7, sequence: 9}, value, testLayout, &names)
			require.NoError(t, err)
			require.Equal(t, recordID{writer: 7, sequence: 9}, record.id)
			var id format.TSUID
			i := 0
			for _, part := range parts {
				for _, e := range part.entries {
					if len(record.series[i]) > 0 {
						id = format.TSUID(record.series[i])
					}
					got := record.run.Points[i]
					require.Equal(t, e.series.id, id)
					require.True(t, bytes.Equal(part.blobs.BlobOf(e.point), record.run.BlobOf(got)))
					if i++; got.HasBlob() {
						got.Bits = e.point.Bits
					}
					require.Equal(t, e.point, got)
				}
			}
			require.Len(t, record.run.Points, i)
		}
	}
}

func TestARecordIsNotReadWithoutItsNames(t *testing.T) {
	w := newTestWriter(true)
	var batch Batch
	batch.Add(Series{id: "akv"}, format.FloatPoint(1, 1), nil)
	first, _ := recordOf(w, &batch)
	var names nameReader
	_, err := decodeRecord(recordID{writer: 7, sequence: 1}, first, testLayout, &names)
	require.NoError(t, err)
	second, _ := recordOf(w, &batch)
	_, err = decodeRecord(recordID{writer: 8, sequence: 2}, second, testLayout, &names)
	require.ErrorIs(t, err, errNamesUnknown, "another writer's numbers must not serve")
}

func FuzzDecodeRecord(f *testing.F) {
	f.Add([]byte("\x04\x07\x03\x00a\x01k\x01v\x05\x03"), []byte("\x48\x02\x01\x00\x00"))
	f.Fuzz(func(t *testing.T, series, points []byte) {
		for _, value := range [][]byte{series, appendSized(appendSized(make([]byte, 9), series), points)} {
			if record, err := decodeRecord(recordID{writer: 1, sequence: 1}, value, testLayout, new(nameReader)); err == nil {
				require.Len(t, record.series, len(record.run.Points))
				require.True(t, len(record.series) == 0 || len(record.series[0]) > 0)
			}
		}
	})
}
