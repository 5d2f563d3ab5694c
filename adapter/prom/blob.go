package prom

import (
	"fmt"

	"github.com/gogo/protobuf/proto"
	"github.com/prometheus/prometheus/prompb"

	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage/format"
)

var errBlobTooLarge = fmt.Errorf("a histogram or an exemplar is larger than %d bytes", format.MaxBlobBytes)

// histogram adds a Histogram message. That of 2.0 is the one of 1.0 with a
// start timestamp.
func (d *decoder) histogram(key []byte, parse keyParser, message []byte) error {
	if len(message) > format.MaxBlobBytes {
		return d.addBlob(key, parse, format.Point{}, nil, errBlobTooLarge)
	}
	var sent prompb.Histogram
	if err := proto.Unmarshal(message, &sent); err != nil {
		return err
	}
	point := format.Point{T: sent.Timestamp, Kind: format.Histogram}
	if d.hasStarts {
		point.Start = format.CumulativeStart(histogramStart(sent.XXX_unrecognized), point.T)
	}
	blob, invalid := ingest.SentHistogramBlob(&sent)
	return d.addBlob(key, parse, point, blob, invalid)
}

// histogramStart finds the start timestamp among the fields that 1.0 does not know. It is 0 if there is none.
func histogramStart(unknownFields []byte) (start int64) {
	const startField = 17
	_ = wire.Shape{}.Each(unknownFields, func(f wire.Field) error { // Unmarshal has checked them.
		if f.Number == startField && f.Kind == wire.Varint {
			start = int64(f.Value)
		}
		return nil
	})
	return start
}

func (d *decoder) exemplar(key []byte, parse keyParser, e prompb.Exemplar) error {
	blob, invalid := ingest.ExemplarBlob(e.Labels, e.Value)
	return d.addBlob(key, parse, format.Point{T: e.Timestamp, Kind: format.Exemplar}, blob, invalid)
}
