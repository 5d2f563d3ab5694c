package otlp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/promtsd/promtsd/internal/wire"
)

// The decoder recurses, and allocates for each message, without limits of its own.
const (
	// MaxDepth bounds how deeply a request's messages are nested.
	MaxDepth    = 100
	maxMessages = 4 << 20
)

// decodedBytes estimates the bytes that a body takes once it is decoded and translated.
// It is 0 for one that the decoder refuses before it allocates.
func decodedBytes(body []byte, isJSON bool) int {
	const (
		messageBytes = 160
		bodyCopies   = 3
	)
	messages := 0
	if isJSON {
		messages = bytes.Count(body, []byte("{"))
	} else if err := requestMessage.measure(body, 0, &messages); err != nil {
		return 0
	}
	if messages > maxMessages {
		return 0
	}
	return messageBytes*messages + bodyCopies*len(body)
}

func decode(body []byte, isJSON bool) (pmetric.Metrics, error) {
	request := pmetricotlp.NewExportRequest()
	var err error
	switch {
	case !isJSON:
		messages := 0
		err = requestMessage.measure(body, 0, &messages)
		if err == nil {
			err = request.UnmarshalProto(body)
		}
	case bytes.Count(body, []byte("{")) > maxMessages:
		err = errTooManyMessages
	case !json.Valid(body): // This also refuses deep nesting.
		err = errors.New("it is not JSON, or is nested too deeply")
	default:
		err = request.UnmarshalJSON(body)
	}
	return request.Metrics(), err
}

var errTooManyMessages = fmt.Errorf("it holds more than %d messages: send smaller batches", maxMessages)

// messageType is a type of message that can lead to a nested attribute.
type messageType int

const (
	otherMessage messageType = iota
	requestMessage
	resourceMetricsMessage
	scopeMetricsMessage
	scopeMessage
	metricMessage
	pointsMessage // a gauge or a sum
	numberPointMessage
	histogramPointMessage
	exponentialPointMessage
	attributesMessage // a resource or a key-value list
	attributeMessage
	valueMessage
	arrayMessage
	exemplarMessage // or a summary's point: both hold their attributes in field 7
	histogramPointsMessage
	exponentialPointsMessage
	summaryPointsMessage
)

// fieldTypes gives the types of each message's fields, by number. It is never changed.
var fieldTypes = [...]map[protowire.Number]messageType{
	requestMessage:         {1: resourceMetricsMessage},
	resourceMetricsMessage: {1: attributesMessage, 2: scopeMetricsMessage, 1000: scopeMetricsMessage},
	scopeMetricsMessage:    {1: scopeMessage, 2: metricMessage},
	scopeMessage:           {3: attributeMessage},
	metricMessage: {
		5: pointsMessage, 7: pointsMessage, 9: histogramPointsMessage,
		10: exponentialPointsMessage, 11: summaryPointsMessage, 12: attributeMessage,
	},
	pointsMessage:            {1: numberPointMessage},
	histogramPointsMessage:   {1: histogramPointMessage},
	exponentialPointsMessage: {1: exponentialPointMessage},
	summaryPointsMessage:     {1: exemplarMessage},
	numberPointMessage:       {5: exemplarMessage, 7: attributeMessage},
	histogramPointMessage:    {8: exemplarMessage, 9: attributeMessage},
	exponentialPointMessage:  {1: attributeMessage, 11: exemplarMessage},
	exemplarMessage:          {7: attributeMessage},
	attributesMessage:        {1: attributeMessage},
	attributeMessage:         {2: valueMessage},
	valueMessage:             {5: arrayMessage, 6: attributesMessage},
	arrayMessage:             {1: valueMessage},
}

// measure checks the depth and the number of the messages within one of type m.
func (m messageType) measure(message []byte, depth int, messages *int) error {
	*messages++
	if *messages > maxMessages {
		return errTooManyMessages
	}
	if depth > MaxDepth {
		return fmt.Errorf("it is nested more than %d deep", MaxDepth)
	}
	return wire.Shape{}.Each(message, func(f wire.Field) error {
		inner := fieldTypes[m][f.Number]
		if inner != otherMessage && f.Kind == wire.Bytes {
			return inner.measure(f.Bytes, depth+1, messages)
		}
		return nil
	})
}
