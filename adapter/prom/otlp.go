package prom

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"

	"github.com/prometheus/prometheus/config"
	"github.com/prometheus/prometheus/storage/remote/otlptranslator/prometheusremotewrite"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/storage/wire"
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

func (a *API) serveOTLP(w http.ResponseWriter, r *http.Request) {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if mediaType != protobufType && mediaType != jsonType {
		http.Error(w, fmt.Sprintf("unsupported Content-Type %q: use %s or %s", r.Header.Get("Content-Type"), protobufType, jsonType), http.StatusUnsupportedMediaType)
		return
	}
	// Success is an empty message. Failure is a google.rpc.Status, whose field 2 is its text.
	status, reply := http.StatusOK, []byte(nil)
	var failure struct {
		Message string `json:"message,omitempty"`
	}
	if err := a.writeOTLP(w, r, mediaType == jsonType); err != nil {
		status, failure.Message = httpio.WriteStatus(err), strings.ToValidUTF8(err.Error(), "?")
		reply = wire.Append(nil, 2, []byte(failure.Message))
	}
	if mediaType == jsonType {
		reply, _ = json.Marshal(failure) // A string always marshals.
	}
	w.Header().Set("Content-Type", mediaType)
	w.WriteHeader(status)
	_, _ = w.Write(reply)
}

func (a *API) writeOTLP(w http.ResponseWriter, r *http.Request, isJSON bool) error {
	body, err := httpio.ReadBody(w, r)
	if err != nil {
		return err
	}
	defer body.Release()
	if err := httpio.AccountOf(r.Context()).Charge(otlpWeight(body.Bytes, isJSON)); err != nil {
		return err
	}
	metrics, err := decodeOTLP(body.Bytes, isJSON)
	if err != nil {
		return badRequest("the body is not a valid OTLP metrics request: %.500v", err)
	}
	appender := NewAppender(r.Context(), a.otlp.Begin(httpio.Sender(r)))
	appender.maxEntries = min(maxEntries, maxOTLPExtraSamples+len(body.Bytes))
	untranslated := translateOTLP(appender, metrics)
	if err := r.Context().Err(); err != nil {
		return errors.Join(err, appender.Rollback())
	}
	if err := appender.Commit(); err != nil || untranslated == nil {
		return err
	}
	hint := ""
	if strings.Contains(untranslated.Error(), "temporality") {
		hint = " (send cumulative temporality, not delta)"
	}
	return badRequest("some metrics were not stored%s: %.500v", hint, untranslated)
}

// translateOTLP appends what can be translated, with the names that a Prometheus
// in its default configuration would give, and reports the rest.
func translateOTLP(appender *Appender, metrics pmetric.Metrics) (err error) {
	defer func() {
		// Prometheus's labels panic on a string over 16 MiB.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the translation stopped: %v", cause)
		}
	}()
	defaults := config.DefaultOTLPConfig
	_, err = prometheusremotewrite.NewPrometheusConverter(appender).FromMetrics(appender.ctx, metrics, prometheusremotewrite.Settings{
		AddMetricSuffixes:                    defaults.TranslationStrategy.ShouldAddSuffixes(),
		AllowUTF8:                            !defaults.TranslationStrategy.ShouldEscape(),
		PromoteResourceAttributes:            prometheusremotewrite.NewPromoteResourceAttributes(defaults),
		LabelNameUnderscoreSanitization:      defaults.LabelNameUnderscoreSanitization,
		LabelNamePreserveMultipleUnderscores: defaults.LabelNamePreserveMultipleUnderscores,
	})
	return err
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
