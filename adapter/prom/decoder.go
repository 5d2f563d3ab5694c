package prom

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
)

// The fields of a Sample, in both versions.
const (
	sampleValue = 1
	sampleTime  = 2
	sampleStart = 3
)

var sampleShape = wire.Shape{sampleValue: wire.Fixed64, sampleTime: wire.Varint}

// sink is what a decoder needs of an ingest.Request.
type sink interface {
	Add(key []byte, p format.Point, blob []byte)
	Refuse(refusal *guard.Refusal)
	AddMetadata(metadata metadata.Metadata)
}

// decoder walks a remote write request in place and hands its entries to a sink.
// BenchmarkDecode compares it with prompb.
type decoder struct {
	sink    sink
	account *httpio.Account
	entries int
	// keys holds the series keys that are not a slice of the body. It only
	// grows during a request, so the sink may borrow from it.
	keys []byte

	// For 2.0 only.
	hasStarts     bool
	symbols       []symbol
	refs          []uint32
	exemplarBytes int
	// keyBytes is the keys in buffers that have filled.
	keyBytes int
}

// reset forgets the request, and reports whether the decoder is worth pooling.
func (d *decoder) reset() bool {
	clear(d.symbols)
	*d = decoder{keys: d.keys[:0], symbols: d.symbols[:0], refs: d.refs[:0]}
	const (
		symbolBytes = 64
		refBytes    = 4
	)
	return cap(d.keys)+symbolBytes*cap(d.symbols)+refBytes*cap(d.refs) <= maxPooledBytes
}

func (d *decoder) count() error {
	d.entries++
	if d.entries > ingest.MaxEntries {
		return ingest.ErrTooManyEntries
	}
	return nil
}

// sample adds a Sample message, which is the same in both versions but for the
// start timestamp of 2.0.
func (d *decoder) sample(key, message []byte) error {
	var p format.Point
	// Senders write the value and then the time. Only what is left after those takes the general walk.
	if len(message) >= 9 && message[0] == wire.Fixed64Tag(sampleValue) {
		p.Bits = binary.LittleEndian.Uint64(message[1:])
		message = message[9:]
	}
	if len(message) > 0 && message[0] == wire.VarintTag(sampleTime) {
		if t, n := protowire.ConsumeVarint(message[1:]); n > 0 {
			p.T = int64(t)
			message = message[1+n:]
		}
	}
	if len(message) > 0 {
		var start int64
		err := sampleShape.Each(message, func(f wire.Field) error {
			switch f.Number {
			case sampleStart:
				if d.hasStarts && f.Kind == wire.Varint {
					start = int64(f.Value)
				}
			case sampleValue:
				p.Bits = f.Value
			case sampleTime:
				p.T = int64(f.Value)
			}
			return nil
		})
		if err != nil {
			return err
		}
		p.Start = format.CumulativeStart(start, p.T)
	}
	d.sink.Add(key, p, nil)
	return d.count()
}

// addBlob adds a histogram or an exemplar, or refuses it if it was found invalid.
func (d *decoder) addBlob(key []byte, parse keyParser, p format.Point, blob []byte, invalid error) error {
	if invalid != nil {
		d.sink.Refuse(ingest.InvalidSample(parse.metric(key), invalid))
	} else {
		d.sink.Add(key, p, blob)
	}
	return d.count()
}
