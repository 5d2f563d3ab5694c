// Package tsdtext reads and writes OpenTSDB's text format, "metric timestamp value
// tags", which telnet, import and export share. Its rules for times, values and
// tags hold for the JSON of /api/put too.
//
// The parsers lend out slices of their input.
package tsdtext

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/translate"
)

// MaxLineBytes bounds a line of the telnet protocol or of an import.
const MaxLineBytes = 1 << 20

// ErrLongLine is the fault of a line over MaxLineBytes.
var ErrLongLine = errors.New("illegal argument: the line is over the limit of 1 MiB")

func isBlank(c byte) bool { return c <= ' ' && (c == ' ' || c == '\t' || c == '\r') }

// CutField returns the first word of a line that has no leading blank, and the
// rest from the next word on.
func CutField(line []byte) (field, rest []byte) {
	end := 0
	for end < len(line) && !isBlank(line[end]) {
		end++
	}
	next := end
	for next < len(line) && isBlank(line[next]) {
		next++
	}
	return line[:end], line[next:]
}

// TrimBlanks removes spaces, tabs and carriage returns from both ends.
func TrimBlanks(line []byte) []byte {
	for len(line) > 0 && isBlank(line[0]) {
		line = line[1:]
	}
	for len(line) > 0 && isBlank(line[len(line)-1]) {
		line = line[:len(line)-1]
	}
	return line
}

// Line is one parsed line of the text format.
type Line struct {
	// Key is the metric and the tags as sent. With a fault it is the metric alone.
	Key   []byte
	Point format.Point
	Fault error
}

// AddTo adds the point to a request, or else its refusal.
func (e *Line) AddTo(request *ingest.Request) {
	if e.Fault != nil {
		request.Refuse(InvalidSample(e.Key, e.Fault.Error()))
	} else {
		request.Add(e.Key, e.Point, nil)
	}
}

// ParseLine reads a trimmed "metric timestamp value tags". To make the key
// without a copy of the tags, it moves the metric up to them within the line.
func ParseLine(line []byte) Line {
	metric, rest := CutField(line)
	timestamp, rest := CutField(rest)
	value, tags := CutField(rest)
	entry := Line{Key: metric}
	if len(value) == 0 {
		entry.Fault = errors.New("illegal argument: not enough arguments (need a metric, a timestamp and a value)")
		return entry
	}
	isTime := SetTime(&entry.Point, timestamp)
	if !isTime {
		entry.Fault = fmt.Errorf("invalid value: the timestamp %s is not Unix seconds or milliseconds above 0",
			Excerpt(timestamp))
		return entry
	}
	if err := SetValue(&entry.Point, value); err != nil {
		entry.Fault = fmt.Errorf("invalid value: %s is not a finite number", Excerpt(value))
		return entry
	}
	narrow(&entry.Point)
	if len(tags) > 0 {
		entry.Key = line[len(line)-len(tags)-1-len(metric):]
		copy(entry.Key, metric)
	}
	return entry
}

// splitLineKey reads a key from ParseLine, and passes each name through spell.
func splitLineKey(key []byte, spell func(string) string) (string, TagSet, error) {
	if bytes.IndexByte(key, '\r') >= 0 {
		return "", nil, errors.New("a carriage return stands inside the line: end lines with LF or CRLF")
	}
	metric, rest := CutField(key)
	tags := TagSet{}
	for len(rest) > 0 {
		var pair []byte
		pair, rest = CutField(rest)
		if bytes.Count(pair, []byte{'='}) != 1 {
			return "", nil, fmt.Errorf("invalid tag: %s is not key=value", Excerpt(pair))
		}
		name, value, _ := strings.Cut(string(pair), "=")
		if err := tags.Add(spell(name), spell(value)); err != nil {
			return "", nil, err
		}
	}
	return spell(string(metric)), tags, nil
}

// ParseTelnetKey takes names as they are written.
func ParseTelnetKey(key []byte, b ingest.LabelAdder) error {
	metric, tags, err := splitLineKey(key, func(name string) string { return name })
	if err != nil {
		return err
	}
	return tags.Build(metric, b)
}

// ImportKeyParser takes names as they are stored, which is how export and
// stock's scan write them.
func ImportKeyParser(alphabet translate.Alphabet) ingest.Parser {
	return func(key []byte, b ingest.LabelAdder) error {
		metric, tags, err := splitLineKey(key, alphabet.Unescape)
		if err != nil {
			return err
		}
		if len(tags) == 1 && tags[translate.PlaceholderKey] == translate.PlaceholderValue {
			clear(tags)
		}
		return tags.Build(metric, b)
	}
}
