package prom

import (
	"encoding/binary"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
)

const (
	protobufType = "application/x-protobuf"
	messageV1    = "prometheus.WriteRequest"
	messageV2    = "io.prometheus.write.v2.Request"

	// A body of the largest size holds under two million real samples. These
	// limits stop one that is made to expand in memory.
	maxEntries       = 4 << 20
	maxSymbols       = 4 << 20
	maxExpandedBytes = 256 << 20

	// maxPooledBytes keeps one huge request from pinning its buffers.
	maxPooledBytes = 4 << 20
)

var errTooManyEntries = tooLarge("the request holds more than %d samples, histograms and exemplars", maxEntries)

func tooLarge(message string, limit int) error {
	return &httpio.Error{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf(message, limit) + ": send smaller batches"}
}

// sink is what a decoder needs of an ingest.Request.
type sink interface {
	Add(key []byte, p format.Point, blob []byte)
	Refuse(refusal *guard.Refusal)
	AddMetadata(metadata metadata.Metadata)
}

// decoder walks a remote write request in place and hands its entries to a sink.
type decoder struct {
	sink    sink
	account *httpio.Account
	entries int
	// keys holds the series keys that are not a slice of the body. It only
	// grows during a request, so the sink may borrow from it.
	keys []byte

	// For 2.0 only.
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
	return cap(d.keys)+64*cap(d.symbols)+4*cap(d.refs) <= maxPooledBytes
}

func (d *decoder) count() error {
	if d.entries++; d.entries > maxEntries {
		return errTooManyEntries
	}
	return nil
}

// sample adds a Sample message, which is the same in both versions but for the
// start timestamp of 2.0. That is not stored.
func (d *decoder) sample(key, message []byte) error {
	const valueTag, timeTag = 1<<3 | byte(protowire.Fixed64Type), 2<<3 | byte(protowire.VarintType)
	var p format.Point
	if len(message) >= 9 && message[0] == valueTag {
		p.Bits, message = binary.LittleEndian.Uint64(message[1:]), message[9:]
	}
	if len(message) > 0 && message[0] == timeTag {
		if t, n := protowire.ConsumeVarint(message[1:]); n > 0 {
			p.T, message = int64(t), message[1+n:]
		}
	}
	if len(message) > 0 {
		err := wire.Shape("dv").Each(message, func(f wire.Field) error {
			switch f.Number {
			case 1:
				p.Bits = f.Value
			case 2:
				p.T = int64(f.Value)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	d.sink.Add(key, p, nil)
	return d.count()
}

// addBlob adds a histogram or an exemplar, or refuses it if it was found invalid.
func (d *decoder) addBlob(key []byte, parse keyParser, p format.Point, blob []byte, invalid error) error {
	if invalid != nil {
		d.sink.Refuse(invalidSample(parse.metric(key), invalid))
	} else {
		d.sink.Add(key, p, blob)
	}
	return d.count()
}

// writeVersion tells from the content type alone, as the specifications demand,
// whether the request is a 2.0 one.
func writeVersion(contentType string) (v2 bool, err error) {
	if contentType == protobufType || contentType == "" {
		return false, nil
	}
	mediaType, parameters, err := mime.ParseMediaType(contentType)
	if message := parameters["proto"]; err == nil && mediaType == protobufType && (message == "" || message == messageV1 || message == messageV2) {
		return message == messageV2, nil
	}
	return false, &httpio.Error{
		Status:  http.StatusUnsupportedMediaType,
		Message: fmt.Sprintf("unsupported Content-Type %q: use %s, with proto=%s or proto=%s", contentType, protobufType, messageV1, messageV2),
	}
}

func (a *API) serveWrite(w http.ResponseWriter, r *http.Request) {
	var result ingest.Result
	v2, err := writeVersion(r.Header.Get("Content-Type"))
	if err == nil {
		result, err = a.write(w, r, v2)
	} else {
		a.v1.RefuseWhole(httpio.Sender(r), 0, err)
	}
	if v2 {
		w.Header().Set("X-Prometheus-Remote-Write-Samples-Written", strconv.Itoa(result.Samples))
		w.Header().Set("X-Prometheus-Remote-Write-Histograms-Written", strconv.Itoa(result.Histograms))
		w.Header().Set("X-Prometheus-Remote-Write-Exemplars-Written", strconv.Itoa(result.Exemplars))
	}
	if err != nil {
		http.Error(w, err.Error(), httpio.WriteStatus(err))
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// write stores the valid part of a request. Its error carries the status.
func (a *API) write(w http.ResponseWriter, r *http.Request, v2 bool) (ingest.Result, error) {
	dialect, decode, message := a.v1, (*decoder).requestV1, messageV1
	if v2 {
		dialect, decode, message = a.v2, (*decoder).requestV2, messageV2
	}
	body, err := httpio.ReadSnappy(w, r)
	if err != nil {
		dialect.RefuseWhole(httpio.Sender(r), 0, err)
		return ingest.Result{}, err
	}
	d := a.decoders.Get().(*decoder)
	request := dialect.Begin(httpio.Sender(r))
	request.OnRelease(func() {
		if body.Release(); d.reset() {
			a.decoders.Put(d)
		}
	})
	request.ChargeTo(r.Context())
	d.sink, d.account = request, httpio.AccountOf(r.Context())
	if err := decode(d, body.Bytes); err != nil {
		if _, ok := errors.AsType[*httpio.Error](err); !ok {
			err = badRequest("the body is not a valid %s: %v", message, err)
		}
		request.Abandon(err)
		return ingest.Result{}, err
	}
	return commit(r.Context(), request)
}
