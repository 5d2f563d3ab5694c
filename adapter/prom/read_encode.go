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

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/format"
)

const (
	streamedType    = "application/x-streamed-protobuf; proto=prometheus.ChunkedReadResponse"
	samplesPerChunk = 120
)

// The fields of the two forms of answer.
const (
	responseResults = 1 // of a ReadResponse
	resultSeries    = 1 // of a QueryResult

	frameSeries     = 1 // of a ChunkedReadResponse
	frameQueryIndex = 2
	seriesChunks    = 2 // of a ChunkedSeries

	chunkMinTime  = 1
	chunkMaxTime  = 2
	chunkEncoding = 3
	chunkData     = 4

	histogramTime = 15
)

// AppendLabels appends the label fields of a TimeSeries or a ChunkedSeries.
func AppendLabels(dst []byte, set labels.Labels) []byte {
	set.Range(func(l labels.Label) {
		size := 2 + protowire.SizeBytes(len(l.Name)) + protowire.SizeBytes(len(l.Value))
		dst = protowire.AppendVarint(append(dst, wire.BytesTag(labelV1)), uint64(size))
		dst = protowire.AppendString(append(dst, wire.BytesTag(labelNameV1)), l.Name)
		dst = protowire.AppendString(append(dst, wire.BytesTag(labelValueV1)), l.Value)
	})
	return dst
}

func appendVarintField(dst []byte, number byte, v int64) []byte {
	return protowire.AppendVarint(append(dst, wire.VarintTag(number)), uint64(v))
}

// AppendSample appends a sample field of a 1.0 TimeSeries. Unlike prompb's
// marshaller, it keeps the sign of a zero.
func AppendSample(dst []byte, t int64, v float64) []byte {
	const tagsAndValueBytes = 2 + 8
	size := byte(tagsAndValueBytes + protowire.SizeVarint(uint64(t)))
	dst = append(dst, wire.BytesTag(sampleV1), size, wire.Fixed64Tag(sampleValue))
	dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(v))
	return appendVarintField(dst, sampleTime, t)
}

// appendHistogram appends a histogram field of a 1.0 TimeSeries. The stored form lacks only the time.
func appendHistogram(dst []byte, t int64, stored []byte) []byte {
	size := len(stored) + 1 + protowire.SizeVarint(uint64(t))
	dst = append(dst, wire.BytesTag(histogramV1))
	dst = protowire.AppendVarint(dst, uint64(size))
	dst = append(dst, stored...)
	return appendVarintField(dst, histogramTime, t)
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
	holdsTooMany := e.limits.MaxSamples > 0 && e.samples > e.limits.MaxSamples/query.HeldShare
	if holdsTooMany || e.length > maxResponseBytes {
		return e.limits.HeldSamplesError()
	}
	if err := e.closeResults(index); err != nil {
		return err
	}
	series := AppendLabels(e.buffer[:0], set)
	for _, p := range run.Points {
		if p.Kind == format.Histogram {
			series = appendHistogram(series, p.T, run.Blob(p))
		} else {
			series = AppendSample(series, p.T, p.Float())
		}
	}
	e.buffer = series
	e.unpacked = wire.Append(e.unpacked, resultSeries, series)
	const pieceBytes = 256 << 10
	if len(e.unpacked) < pieceBytes {
		return nil
	}
	return e.pack(len(e.pieces))
}

// pack makes a piece of the unpacked bytes, at that position among the pieces.
func (e *sampleEncoder) pack(position int) error {
	e.packed = snappy.Encode(e.packed[:cap(e.packed)], e.unpacked)
	piece := slices.Clone(e.packed[protowire.SizeVarint(uint64(len(e.unpacked))):])
	e.pieces = slices.Insert(e.pieces, position, piece)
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
		e.unpacked = append(e.unpacked, wire.BytesTag(responseResults))
		e.unpacked = protowire.AppendVarint(e.unpacked, uint64(e.length-e.lengthBefore))
		if err := e.pack(e.firstPiece); err != nil {
			return err
		}
		e.firstPiece = len(e.pieces)
		e.lengthBefore = e.length
	}
	return nil
}

func (e *sampleEncoder) finish(queries int) error {
	if err := e.closeResults(queries); err != nil {
		return err
	}
	header := binary.AppendUvarint(nil, uint64(e.length))
	pieces := slices.Insert(e.pieces, 0, header)
	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}
	e.w.Header().Set("Content-Type", httpio.ProtobufType)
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
	e.addFrame(index)
	if len(e.unsent) < sendBytes {
		return nil
	}
	return e.send()
}

// addFrame adds the series in the buffer. A frame is the message's size, its CRC and the message.
func (e *chunkEncoder) addFrame(index int) {
	size := 2 + protowire.SizeBytes(len(e.buffer)) + protowire.SizeVarint(uint64(index))
	e.unsent = protowire.AppendVarint(e.unsent, uint64(size))
	crcAt := len(e.unsent)
	e.unsent = binary.BigEndian.AppendUint32(e.unsent, 0)
	messageAt := len(e.unsent)
	e.unsent = wire.Append(e.unsent, frameSeries, e.buffer)
	e.unsent = appendVarintField(e.unsent, frameQueryIndex, int64(index))
	crc := crc32.Checksum(e.unsent[messageAt:], crc32.MakeTable(crc32.Castagnoli))
	binary.BigEndian.PutUint32(e.unsent[crcAt:], crc)
}

func (e *chunkEncoder) addChunk(first, last int64, encoding prompb.Chunk_Encoding, data []byte) {
	e.chunk = appendVarintField(e.chunk[:0], chunkMinTime, first)
	e.chunk = appendVarintField(e.chunk, chunkMaxTime, last)
	e.chunk = appendVarintField(e.chunk, chunkEncoding, int64(encoding))
	e.chunk = wire.Append(e.chunk, chunkData, data)
	e.buffer = wire.Append(e.buffer, seriesChunks, e.chunk)
}

func (e *chunkEncoder) finish(int) error { return e.send() }

func (e *chunkEncoder) send() error {
	e.w.Header().Set("Content-Type", streamedType)
	_, err := e.w.Write(e.unsent)
	e.unsent = e.unsent[:0]
	return err
}
