package opentsdb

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

var errLongLine = errors.New("illegal argument: the line is over the limit of 1 MiB")

func isBlank(c byte) bool { return c <= ' ' && (c == ' ' || c == '\t' || c == '\r') }

// cutField returns the first word of a line that has no leading blank, and the
// rest from the next word on.
func cutField(line []byte) (field, rest []byte) {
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

func trimBlanks(line []byte) []byte {
	for len(line) > 0 && isBlank(line[0]) {
		line = line[1:]
	}
	for len(line) > 0 && isBlank(line[len(line)-1]) {
		line = line[:len(line)-1]
	}
	return line
}

// lineEntry is one parsed line of the text format.
type lineEntry struct {
	// key is the metric and the tags as sent. With a fault it is the metric alone.
	key   []byte
	point format.Point
	fault error
}

func (e *lineEntry) addTo(request *ingest.Request) {
	if e.fault != nil {
		request.Refuse(invalidSample(e.key, e.fault.Error()))
	} else {
		request.Add(e.key, e.point, nil)
	}
}

// parseLine reads a trimmed "metric timestamp value tags". To make the key
// without a copy of the tags, it moves the metric up to them within the line.
func parseLine(line []byte) lineEntry {
	metric, rest := cutField(line)
	timestamp, rest := cutField(rest)
	value, tags := cutField(rest)
	entry := lineEntry{key: metric}
	if len(value) == 0 {
		entry.fault = errors.New("illegal argument: not enough arguments (need a metric, a timestamp and a value)")
	} else if !setTime(&entry.point, timestamp) {
		entry.fault = fmt.Errorf("invalid value: the timestamp %s is not Unix seconds or milliseconds above 0", excerpt(timestamp))
	} else if err := setValue(&entry.point, value); err != nil {
		entry.fault = fmt.Errorf("invalid value: %s is not a finite number", excerpt(value))
	} else if narrow(&entry.point); len(tags) > 0 {
		entry.key = line[len(line)-len(tags)-1-len(metric):]
		copy(entry.key, metric)
	}
	return entry
}

// splitLineKey reads a key from parseLine, and passes each name through spell.
func splitLineKey(key []byte, spell func(string) string) (string, tagSet, error) {
	if bytes.IndexByte(key, '\r') >= 0 {
		return "", nil, errors.New("a carriage return stands inside the line: end lines with LF or CRLF")
	}
	metric, rest := cutField(key)
	tags := tagSet{}
	for len(rest) > 0 {
		var pair []byte
		pair, rest = cutField(rest)
		if bytes.Count(pair, []byte{'='}) != 1 {
			return "", nil, fmt.Errorf("invalid tag: %s is not key=value", excerpt(pair))
		}
		name, value, _ := strings.Cut(string(pair), "=")
		if err := tags.add(spell(name), spell(value)); err != nil {
			return "", nil, err
		}
	}
	return spell(string(metric)), tags, nil
}

// parseTelnetKey takes names as they are written.
func parseTelnetKey(key []byte, b ingest.LabelAdder) error {
	metric, tags, err := splitLineKey(key, func(name string) string { return name })
	if err != nil {
		return err
	}
	return tags.build(metric, b)
}

// importKeyParser takes names as they are stored, which is how export and
// stock's scan write them.
func importKeyParser(alphabet translate.Alphabet) ingest.Parser {
	return func(key []byte, b ingest.LabelAdder) error {
		metric, tags, err := splitLineKey(key, alphabet.Unescape)
		if err != nil {
			return err
		}
		if len(tags) == 1 && tags[translate.PlaceholderKey] == translate.PlaceholderValue {
			clear(tags)
		}
		return tags.build(metric, b)
	}
}
