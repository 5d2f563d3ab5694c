package opentsdb

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
	"github.com/promtsd/promtsd/storage/format"
)

// jsonPoint is one data point of a put, as tokens that alias the body. An
// absent field is nil.
type jsonPoint struct {
	metric, timestamp, value, tags []byte
	null                           bool
}

// scanPoints visits the points of a body: objects and arrays of objects, one
// after another. The point is reused between visits.
func scanPoints(data []byte, p *jsonPoint, visit func()) error {
	i := skipSpace(data, 0)
	for i >= 0 && i < len(data) {
		if data[i] == '[' {
			i = p.scanArray(data, i, visit)
		} else {
			i = p.scan(data, i)
			if i >= 0 {
				visit()
			}
		}
		i = skipSpace(data, i)
	}
	switch fault := ^i; {
	case i >= 0:
		return nil
	case fault >= len(data):
		return errors.New("the body ends in the middle of a value")
	default:
		return fmt.Errorf("line %d, byte %d: a list of data points, nested at most %d deep, cannot go on with %s",
			1+bytes.Count(data[:fault], []byte{'\n'}), fault+1, maxDepth, tsdtext.Excerpt(data[fault:min(fault+20, len(data))]))
	}
}

// scanArray visits the points of the array that starts at data[i].
func (p *jsonPoint) scanArray(data []byte, i int, visit func()) int {
	i = skipSpace(data, i+1)
	if at(data, i) == ']' {
		return i + 1
	}
	for more := true; more; {
		i = p.scan(data, i)
		if i < 0 {
			return i
		}
		visit()
		i, more = skipComma(data, i, ']')
	}
	return i
}

func (p *jsonPoint) scan(data []byte, i int) int {
	*p = jsonPoint{}
	if at(data, i) == 'n' {
		p.null = true
		return skipWord(data, i)
	}
	return skipObject(data, i, p.set)
}

func (p *jsonPoint) set(name, value []byte) {
	switch string(name) {
	case `"metric"`:
		p.metric = value
	case `"timestamp"`:
		p.timestamp = value
	case `"value"`:
		p.value = value
	case `"tags"`:
		p.tags = value
	default:
		// The name may be one of those above, spelt with escapes.
		plain, _ := scalarText(name)
		hadEscapes := len(plain) < len(name)-len(`""`)
		if hadEscapes && !bytes.ContainsAny(plain, `\"`) {
			p.set([]byte(`"`+string(plain)+`"`), value)
		}
	}
}

// parse returns the point, or stock's words for what is wrong with it.
func (p *jsonPoint) parse() (point format.Point, fault string) {
	switch {
	case p.null:
		return point, "Unexpected null datapoint encountered in set."
	case len(p.metric) == 0 || p.metric[0] == 'n' || string(p.metric) == `""`:
		return point, "Metric name was empty"
	}
	isTime := tsdtext.SetTime(&point, p.wholeTimestamp())
	if !isTime {
		return point, "Invalid timestamp"
	}
	value := p.value
	if !isDigit(at(value, 0)) {
		text, err := scalarText(value)
		value = bytes.TrimSpace(text)
		if len(value) == 0 && err == nil {
			return point, "Empty value"
		}
	}
	switch err := tsdtext.SetValue(&point, value); {
	case err == nil:
	case errors.Is(err, tsdtext.ErrNotFinite):
		return point, err.Error()
	default:
		return point, "Unable to parse value to a number"
	}
	if c := at(p.tags, 0); c != '{' && c != 'n' && c != 0 {
		return point, "Tags must be an object of keys and values"
	}
	return point, ""
}

// wholeTimestamp returns the timestamp's text. Of a JSON number the fraction is
// cut off, so that the point lands where a TSD would put it.
func (p *jsonPoint) wholeTimestamp() []byte {
	if skipDigits(p.timestamp, 0) == len(p.timestamp) {
		return p.timestamp
	}
	if at(p.timestamp, 0) == '"' {
		text, _ := scalarText(p.timestamp)
		return bytes.TrimSpace(text)
	}
	number, err := strconv.ParseFloat(string(p.timestamp), 64)
	isInRange := number > 0 && number <= tsdtext.MaxMillis // It is false for NaN.
	if err != nil || !isInRange {
		return nil
	}
	return strconv.AppendInt(nil, int64(number), 10)
}

// appendKey appends the bytes that name the point's series: the two tokens as sent.
func (p *jsonPoint) appendKey(dst []byte) []byte {
	dst = append(dst, p.metric...)
	if at(p.tags, 0) == '{' {
		dst = append(dst, p.tags...)
	}
	return dst
}

// parseJSONKey turns a key from appendKey into labels.
func parseJSONKey(key []byte, b ingest.LabelAdder) error {
	end := skipValue(key, 0, 0)
	metric, fault := scalarText(key[:end])
	tags := tsdtext.TagSet{}
	skipObject(key, end, func(name, value []byte) {
		tagKey, keyErr := scalarText(name)
		tagValue, valueErr := scalarText(value)
		addErr := tags.Add(string(tagKey), string(tagValue))
		fault = cmp.Or(fault, keyErr, valueErr, addErr)
	})
	if fault != nil {
		return fault
	}
	return tags.Build(string(metric), b)
}
