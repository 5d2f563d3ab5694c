package journal

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
)

var testLayout = format.Layout{MetricWidth: 1, TagKeyWidth: 1, TagValueWidth: 1}

func recordOf(blocks ...[]byte) []byte {
	value := make([]byte, 8)
	for _, data := range blocks {
		value = append(binary.AppendUvarint(value, uint64(len(data))), data...)
	}
	return value
}

func TestRecordsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	series := []*Series{{id: "a"}, {id: "a\x00\x00"}, {id: "bkvlw"}, {id: "akvlwmxnyoz"}, {id: "akvlwmxnYoz"}, {id: format.TSUID(strings.Repeat("long id", 41))}}
	for round := range 200 {
		var batch Batch
		for range 1 + random.IntN(50) {
			p := format.Point{T: random.Int64N(format.MaxTime), Bits: random.Uint64() >> random.IntN(64), Kind: format.Kind(random.IntN(6))}
			blob := make([]byte, random.IntN(8))
			if round == 0 { // spills into several blocks
				blob = make([]byte, format.MaxBlobBytes)
			}
			batch.Add(series[random.IntN(len(series))], p, blob)
		}
		batch.encode(1)
		var blocks [][]byte
		for _, block := range batch.blocks {
			blocks = append(blocks, block.data)
		}
		record, err := decodeRecord(recordKey(0, 7, 9), recordOf(blocks...), testLayout)
		require.NoError(t, err)
		require.Equal(t, recordID{writer: 7, sequence: 9}, record.id)
		require.Equal(t, batch.run.Points, record.run.Points)
		var id format.TSUID
		for i, s := range batch.series {
			if len(record.series[i]) > 0 {
				id = format.TSUID(record.series[i])
			}
			require.Equal(t, s.id, id)
		}
	}
}

func FuzzDecodeRecord(f *testing.F) {
	f.Add([]byte("\x07\x03\x00a\x01k\x01v\x08\x02\x01\x00\x00\x02"))
	f.Fuzz(func(t *testing.T, entries []byte) {
		for _, value := range [][]byte{entries, recordOf(entries)} {
			if record, err := decodeRecord(recordKey(0, 1, 1), value, testLayout); err == nil {
				require.Len(t, record.series, len(record.run.Points))
				require.True(t, len(record.series) == 0 || len(record.series[0]) > 0)
			}
		}
	})
}
