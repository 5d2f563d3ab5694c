package prom

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/prompb"
	promstorage "github.com/prometheus/prometheus/storage"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/format"
)

const (
	streamedType    = "application/x-streamed-protobuf; proto=prometheus.ChunkedReadResponse"
	samplesPerChunk = 120
)

// AppendLabels appends the label fields of a TimeSeries or a ChunkedSeries.
func AppendLabels(dst []byte, set labels.Labels) []byte {
	set.Range(func(l labels.Label) {
		size := 2 + protowire.SizeBytes(len(l.Name)) + protowire.SizeBytes(len(l.Value))
		dst = protowire.AppendVarint(append(dst, wire.BytesTag(labelV1)), uint64(size))
		dst = protowire.AppendString(append(dst, wire.BytesTag(1)), l.Name)
		dst = protowire.AppendString(append(dst, wire.BytesTag(2)), l.Value)
	})
	return dst
}

func appendVarintField(dst []byte, number byte, v int64) []byte {
	return protowire.AppendVarint(append(dst, number<<3), uint64(v))
}

// AppendSample appends a sample field of a 1.0 TimeSeries. Unlike prompb's
// marshaller, it keeps the sign of a zero.
func AppendSample(dst []byte, t int64, v float64) []byte {
	dst = append(dst, wire.BytesTag(sampleV1), byte(10+protowire.SizeVarint(uint64(t))), 1<<3|byte(protowire.Fixed64Type))
	return appendVarintField(binary.LittleEndian.AppendUint64(dst, math.Float64bits(v)), 2, t)
}

// sampleEncoder builds a ReadResponse. Snappy's block format begins with the whole
// length, so nothing can be sent before the end. But the rest of a block may be
// packed in pieces, so only the packed response is in memory.
type sampleEncoder struct {
	ctx    context.Context
	w      http.ResponseWriter
	limits query.Limits

	pieces [][]byte
	// length is what the pieces unpack to.
	length int
	// The open result's pieces begin at firstPiece, when the length was lengthBefore.
	firstPiece, lengthBefore int
	unpacked, buffer, packed []byte
	results, samples         int
}

func (e *sampleEncoder) series(index int, set labels.Labels, run *format.Run) error {
	// Snappy's block format ends a little short of 4 GiB.
	const maxResponseBytes = 3 << 30
	e.samples += len(run.Points)
	if e.limits.MaxSamples > 0 && e.samples > e.limits.MaxSamples/query.HeldShare || e.length > maxResponseBytes {
		return e.limits.HeldSamplesError()
	}
	if err := e.closeResults(index); err != nil {
		return err
	}
	series := AppendLabels(e.buffer[:0], set)
	for _, p := range run.Points {
		if p.Kind != format.Histogram {
			series = AppendSample(series, p.T, p.Float())
			continue
		}
		const timestampField = 15
		blob := run.Blob(p)
		series = protowire.AppendVarint(append(series, wire.BytesTag(histogramV1)), uint64(len(blob)+1+protowire.SizeVarint(uint64(p.T))))
		series = appendVarintField(append(series, blob...), timestampField, p.T)
	}
	e.unpacked, e.buffer = wire.Append(e.unpacked, 1, series), series
	const pieceBytes = 256 << 10
	if len(e.unpacked) < pieceBytes {
		return nil
	}
	return e.pack(len(e.pieces))
}

// pack makes a piece of the unpacked bytes, at that place among the pieces.
func (e *sampleEncoder) pack(place int) error {
	e.packed = snappy.Encode(e.packed[:cap(e.packed)], e.unpacked)
	piece := slices.Clone(e.packed[protowire.SizeVarint(uint64(len(e.unpacked))):])
	e.pieces = slices.Insert(e.pieces, place, piece)
	e.length += len(e.unpacked)
	e.unpacked = e.unpacked[:0]
	return memlimit.Hold(e.ctx, len(piece))
}

// closeResults moves on until the response holds that many results.
func (e *sampleEncoder) closeResults(results int) error {
	for ; e.results < results; e.results++ {
		if err := e.pack(len(e.pieces)); err != nil {
			return err
		}
		// Only now is the length known, which comes before the result.
		e.unpacked = protowire.AppendVarint(append(e.unpacked, wire.BytesTag(1)), uint64(e.length-e.lengthBefore))
		if err := e.pack(e.firstPiece); err != nil {
			return err
		}
		e.firstPiece, e.lengthBefore = len(e.pieces), e.length
	}
	return nil
}

func (e *sampleEncoder) finish(queries int) error {
	if err := e.closeResults(queries); err != nil {
		return err
	}
	pieces, size := slices.Insert(e.pieces, 0, binary.AppendUvarint(nil, uint64(e.length))), 0
	for _, piece := range pieces {
		size += len(piece)
	}
	e.w.Header().Set("Content-Type", protobufType)
	e.w.Header().Set("Content-Encoding", "snappy")
	e.w.Header().Set("Content-Length", strconv.Itoa(size))
	for _, piece := range pieces {
		if _, err := e.w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// chunkEncoder streams ChunkedReadResponses. A series is never split over
// frames: the protocol allows it, but Prometheus would count each part.
type chunkEncoder struct {
	w                           http.ResponseWriter
	unsent, buffer, chunk, data []byte
}

func (e *chunkEncoder) series(index int, set labels.Labels, run *format.Run) error {
	e.buffer = AppendLabels(e.buffer[:0], set)
	if slices.ContainsFunc(run.Points, format.Point.HasBlob) {
		chunks := promstorage.NewSeriesToChunkEncoder(query.RunSeries(set, run)).Iterator(nil)
		for chunks.Next() {
			meta := chunks.At()
			e.addChunk(meta.MinTime, meta.MaxTime, prompb.Chunk_Encoding(meta.Chunk.Encoding()), meta.Chunk.Bytes())
		}
		if err := chunks.Err(); err != nil {
			return err
		}
	} else {
		for points := range slices.Chunk(run.Points, samplesPerChunk) {
			e.data = appendXOR(e.data[:0], points)
			e.addChunk(points[0].T, points[len(points)-1].T, prompb.Chunk_XOR, e.data)
		}
	}

	// A frame is the message's size, its CRC and the message.
	size := 2 + protowire.SizeBytes(len(e.buffer)) + protowire.SizeVarint(uint64(index))
	e.unsent = append(protowire.AppendVarint(e.unsent, uint64(size)), 0, 0, 0, 0)
	start := len(e.unsent)
	e.unsent = appendVarintField(wire.Append(e.unsent, 1, e.buffer), 2, int64(index))
	binary.BigEndian.PutUint32(e.unsent[start-4:], crc32.Checksum(e.unsent[start:], crc32.MakeTable(crc32.Castagnoli)))
	if len(e.unsent) < sendBytes {
		return nil
	}
	return e.send()
}

func (e *chunkEncoder) addChunk(first, last int64, encoding prompb.Chunk_Encoding, data []byte) {
	e.chunk = appendVarintField(e.chunk[:0], 1, first)
	e.chunk = appendVarintField(e.chunk, 2, last)
	e.chunk = appendVarintField(e.chunk, 3, int64(encoding))
	e.chunk = wire.Append(e.chunk, 4, data)
	e.buffer = wire.Append(e.buffer, 2, e.chunk)
}

func (e *chunkEncoder) finish(int) error { return e.send() }

func (e *chunkEncoder) send() error {
	e.w.Header().Set("Content-Type", streamedType)
	_, err := e.w.Write(e.unsent)
	e.unsent = e.unsent[:0]
	return err
}
