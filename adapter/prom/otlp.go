package prom

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"

	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/internal/wire"
)

const (
	jsonType = "application/json"

	// The decoder recurses, and allocates for each message, without limits of its own.
	maxOTLPDepth    = 100
	maxOTLPMessages = 4 << 20
	// The translator repeats target_info over the time that a request spans, so
	// a few bytes can ask for millions of samples.
	maxOTLPExtraSamples = 100_000
)

// partialSuccess is OTLP's ExportMetricsPartialSuccess.
type partialSuccess struct {
	Rejected int64  `json:"rejectedDataPoints,string"`
	Message  string `json:"errorMessage"`
}

// otlpReply is an ExportMetricsServiceResponse or, with a message, a google.rpc.Status.
type otlpReply struct {
	Partial partialSuccess `json:"partialSuccess,omitzero"`
	Message string         `json:"message,omitempty"`
}

func (r otlpReply) encode(mediaType string) []byte {
	r.Message = strings.ToValidUTF8(r.Message, "?")
	r.Partial.Message = strings.ToValidUTF8(r.Partial.Message, "?")
	switch {
	case mediaType == jsonType:
		text, _ := json.Marshal(r) // Strings and numbers always marshal.
		return text
	case r.Message != "":
		return wire.Append(nil, 2, []byte(r.Message))
	case r.Partial.Message != "":
		partial := protowire.AppendTag(nil, 1, protowire.VarintType)
		partial = protowire.AppendVarint(partial, uint64(r.Partial.Rejected))
		partial = wire.Append(partial, 2, []byte(r.Partial.Message))
		return wire.Append(nil, 1, partial)
	}
	return nil
}

func (a *API) serveOTLP(w http.ResponseWriter, r *http.Request) {
	contentType := r.Header.Get("Content-Type")
	mediaType, _, _ := mime.ParseMediaType(contentType)
	if mediaType != protobufType && mediaType != jsonType {
		err := httpio.Errorf(http.StatusUnsupportedMediaType,
			"unsupported Content-Type %q: use %s or %s", contentType, protobufType, jsonType)
		a.otlp.RefuseWhole(httpio.Sender(r), 0, err)
		http.Error(w, err.Error(), http.StatusUnsupportedMediaType)
		return
	}
	partial, err := a.writeOTLP(w, r, mediaType == jsonType)
	status, reply := http.StatusOK, otlpReply{Partial: partial}
	if err != nil {
		status, reply = httpio.WriteStatus(err), otlpReply{Message: err.Error()}
	}
	w.Header().Set("Content-Type", mediaType)
	w.WriteHeader(status)
	_, _ = w.Write(reply.encode(mediaType))
}

func (a *API) writeOTLP(w http.ResponseWriter, r *http.Request, isJSON bool) (partialSuccess, error) {
	sender := httpio.Sender(r)
	body, err := httpio.ReadBody(w, r)
	if err != nil {
		a.otlp.RefuseWhole(sender, 0, err)
		return partialSuccess{}, err
	}
	defer body.Release()
	if err := httpio.AccountOf(r.Context()).Charge(otlpWeight(body.Bytes, isJSON)); err != nil {
		return partialSuccess{}, err
	}
	metrics, err := decodeOTLP(body.Bytes, isJSON)
	if err != nil {
		err = badRequest("the body is not a valid OTLP metrics request: %.500v", err)
		a.otlp.RefuseWhole(sender, 0, err)
		return partialSuccess{}, err
	}
	points := metrics.DataPointCount()
	limit := min(maxEntries, maxOTLPExtraSamples+len(body.Bytes))
	begin := func() *ingest.Request { return a.otlp.Begin(sender) }
	batch := screenOTLP(metrics, a.otlpSettings(), a.options.DB.Oldest())
	translated := translateOTLP(r.Context(), begin, batch, limit)
	if translated.overflowed {
		err = translated.Commit()
		a.otlp.RefuseWhole(sender, points, err)
		return partialSuccess{}, err
	}
	return translated.store()
}

func decodeOTLP(body []byte, isJSON bool) (pmetric.Metrics, error) {
	request, messages := pmetricotlp.NewExportRequest(), 0
	var err error
	switch {
	case !isJSON:
		if err = otlpRequest.measure(body, 0, &messages); err == nil {
			err = request.UnmarshalProto(body)
		}
	case bytes.Count(body, []byte("{")) > maxOTLPMessages:
		err = errTooManyOTLPMessages
	case !json.Valid(body): // This also refuses deep nesting.
		err = errors.New("it is not JSON, or is nested too deeply")
	default:
		err = request.UnmarshalJSON(body)
	}
	return request.Metrics(), err
}

var errTooManyOTLPMessages = fmt.Errorf("it holds more than %d messages: send smaller batches", maxOTLPMessages)

// otlpMessage is a type of message that can lead to a nested attribute.
type otlpMessage int

const (
	otlpOther otlpMessage = iota
	otlpRequest
	otlpResourceMetrics
	otlpScopeMetrics
	otlpScope
	otlpMetric
	otlpPoints // a gauge or a sum
	otlpNumberPoint
	otlpHistogramPoint
	otlpExponentialPoint
	otlpAttributes // a resource or a key-value list
	otlpAttribute
	otlpValue
	otlpArray
	otlpExemplar // or a summary's point: both hold their attributes in field 7
	otlpHistogramPoints
	otlpExponentialPoints
	otlpSummaryPoints
)

// otlpFields gives the types of each message's fields, by number. It is never changed.
var otlpFields = [...]map[protowire.Number]otlpMessage{
	otlpRequest:           {1: otlpResourceMetrics},
	otlpResourceMetrics:   {1: otlpAttributes, 2: otlpScopeMetrics, 1000: otlpScopeMetrics},
	otlpScopeMetrics:      {1: otlpScope, 2: otlpMetric},
	otlpScope:             {3: otlpAttribute},
	otlpMetric:            {5: otlpPoints, 7: otlpPoints, 9: otlpHistogramPoints, 10: otlpExponentialPoints, 11: otlpSummaryPoints, 12: otlpAttribute},
	otlpPoints:            {1: otlpNumberPoint},
	otlpHistogramPoints:   {1: otlpHistogramPoint},
	otlpExponentialPoints: {1: otlpExponentialPoint},
	otlpSummaryPoints:     {1: otlpExemplar},
	otlpNumberPoint:       {5: otlpExemplar, 7: otlpAttribute},
	otlpHistogramPoint:    {8: otlpExemplar, 9: otlpAttribute},
	otlpExponentialPoint:  {1: otlpAttribute, 11: otlpExemplar},
	otlpExemplar:          {7: otlpAttribute},
	otlpAttributes:        {1: otlpAttribute},
	otlpAttribute:         {2: otlpValue},
	otlpValue:             {5: otlpArray, 6: otlpAttributes},
	otlpArray:             {1: otlpValue},
}

// measure checks the depth and the number of the messages within one of type m.
func (m otlpMessage) measure(message []byte, depth int, messages *int) error {
	if *messages++; *messages > maxOTLPMessages {
		return errTooManyOTLPMessages
	}
	if depth > maxOTLPDepth {
		return fmt.Errorf("it is nested more than %d deep", maxOTLPDepth)
	}
	return wire.Shape("").Each(message, func(f wire.Field) error {
		if inner := otlpFields[m][f.Number]; inner != otlpOther && f.Kind == 'b' {
			return inner.measure(f.Bytes, depth+1, messages)
		}
		return nil
	})
}
