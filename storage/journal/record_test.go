package journal

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
)

// encodeRecord returns the next record of an encoder, with the batches' points.
func encodeRecord(e *recordEncoder, keepNumbers bool, batches ...*Batch) []byte {
	e.begin(keepNumbers)
	for _, batch := range batches {
		batch.encode()
		for _, b := range batch.blocks {
			e.add(b)
		}
	}
	return bytes.Clone(e.withTicket(5))
}

// seriesSharingRefs returns series of which some share a ref, and one has two, as after evictions.
func seriesSharingRefs() []head.Series {
	long := format.TSUID(strings.Repeat("long id", 41))
	before := newTestHead().Series(nil, "a", "a\x00\x00", "bkvlw", "akvlwmxnyoz")
	after := newTestHead().Series(nil, long, "a", "ckv", "akvlwmxnYoz")
	return slices.Concat(before, after)
}

// sample is a point in a form that can be compared.
type sample struct {
	series format.TSUID
	point  format.Point
	blob   string
}

func newSample(series format.TSUID, run *format.Run, p format.Point) sample {
	s := sample{series: series, point: p, blob: string(run.BlobOf(p))}
	if p.HasBlob() {
		s.point.Bits = 0 // It only locates the blob.
	}
	return s
}

func samplesOfBatches(batches []*Batch) []sample {
	var samples []sample
	for _, batch := range batches {
		for _, e := range slices.Concat(batch.byPartition...) {
			samples = append(samples, newSample(e.Series.ID(), &batch.blobs, e.Point))
		}
	}
	return samples
}

func samplesOfRecord(record *decodedRecord) []sample {
	var samples []sample
	var series format.TSUID
	for i, p := range record.Run.Points {
		if len(record.Series[i]) > 0 {
			series = format.TSUID(record.Series[i])
		}
		samples = append(samples, newSample(series, &record.Run, p))
	}
	return samples
}

func TestRecordsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	series := seriesSharingRefs()
	for _, keepNumbers := range []bool{false, true} {
		var encoder recordEncoder
		decoder := recordDecoder{layout: testLayout}
		for round := range 300 {
			batches := []*Batch{{}, {}}
			for i := range 1 + random.IntN(50) {
				p := format.Point{
					T: random.Int64N(format.MaxTime), Bits: random.Uint64() >> random.IntN(64), Kind: format.Kind(random.IntN(6)),
				}
				blob := make([]byte, random.IntN(8))
				if round == 0 { // The first record spills into several blocks.
					blob = make([]byte, format.MaxBlobBytes)
				}
				batches[random.IntN(2)].Add(series[(i+random.IntN(2))%len(series)], p, blob)
			}
			if random.IntN(20) == 0 {
				encoder.names.forget()
			}
			if !keepNumbers || encoder.names.count == 0 { // The record must be readable alone.
				decoder.forgetNames()
			}
			value := encodeRecord(&encoder, keepNumbers, batches...)
			record, err := decoder.decode(storedRecord{id: head.RecordID{Writer: 7, Sequence: 9}, value: value})
			require.NoError(t, err)
			require.Equal(t, head.RecordID{Writer: 7, Sequence: 9, Ticket: 5}, record.id)
			require.Equal(t, samplesOfBatches(batches), samplesOfRecord(record))
		}
	}
}

func TestARecordIsNotReadWithoutItsNames(t *testing.T) {
	var batch Batch
	batch.Add(newTestHead().Series(nil, "akv")[0], format.FloatPoint(1, 1), nil)
	var encoder recordEncoder
	first := encodeRecord(&encoder, true, &batch)
	second := encodeRecord(&encoder, true, &batch)

	decoder := recordDecoder{layout: testLayout}
	_, err := decoder.decode(storedRecord{id: head.RecordID{Writer: 7, Sequence: 1}, value: first})
	require.NoError(t, err)
	_, err = decoder.decode(storedRecord{id: head.RecordID{Writer: 8, Sequence: 2}, value: second})
	require.ErrorIs(t, err, errNamesUnknown, "another writer's numbers must not serve")
}

func FuzzDecodeRecord(f *testing.F) {
	f.Add([]byte("\x04\x07\x03\x00a\x01k\x01v\x05\x03"), []byte("\x48\x02\x01\x00\x00"))
	f.Fuzz(func(t *testing.T, series, points []byte) {
		header := make([]byte, ticketBytes+1)
		for _, value := range [][]byte{series, appendSized(appendSized(header, series), points)} {
			decoder := recordDecoder{layout: testLayout}
			record, err := decoder.decode(storedRecord{id: head.RecordID{Writer: 1, Sequence: 1}, value: value})
			if err != nil {
				continue
			}
			require.Len(t, record.Series, len(record.Run.Points))
			require.True(t, len(record.Series) == 0 || len(record.Series[0]) > 0, "the first point must name its series")
		}
	})
}
