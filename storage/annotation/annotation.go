// Package annotation keeps OpenTSDB's annotations, in the cells and the JSON that a stock TSD uses.
package annotation

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxBytes bounds a stored annotation.
const MaxBytes = 1 << 20

// ErrInvalid reports an annotation that can never be stored.
var ErrInvalid = errors.New("invalid annotation")

// Annotation is a note on a series, or on none, in the JSON that stock stores
// and serves. Its times are Unix seconds, or milliseconds if above 32 bits.
type Annotation struct {
	TSUID       string            `json:"tsuid"`
	Description string            `json:"description"`
	Notes       string            `json:"notes"`
	Custom      map[string]string `json:"custom"`
	StartTime   int64             `json:"startTime"`
	EndTime     int64             `json:"endTime"`
}

// Start returns the start time in milliseconds.
func (a Annotation) Start() int64 {
	if a.StartTime > math.MaxUint32 {
		return a.StartTime
	}
	return a.StartTime * 1000
}

func (a Annotation) startsWithin(start, end int64) bool {
	return start <= a.Start() && a.Start() <= end
}

// Decode returns the annotations among cell values that start from start to end,
// inclusive. It trusts the JSON, since stock's qualifiers can be wrong.
func Decode(values [][]byte, start, end int64) []Annotation {
	var notes []Annotation
	for _, value := range values {
		var note Annotation
		err := json.Unmarshal(value, &note)
		if err == nil && note.startsWithin(start, end) {
			notes = append(notes, note)
		}
	}
	return notes
}

// Sort orders notes by start time, in place, and returns them.
func Sort(notes []Annotation) []Annotation {
	slices.SortStableFunc(notes, func(a, b Annotation) int { return cmp.Compare(a.Start(), b.Start()) })
	return notes
}

// stockJSON is byte for byte what a TSD would store. To edit an annotation, a
// TSD compares the cell with its own encoding of it, and fails on any other.
func (a Annotation) stockJSON() []byte {
	text := "{"
	if a.TSUID != "" {
		text += `"tsuid":` + stockQuote(a.TSUID) + ","
	}
	custom := "null"
	if a.Custom != nil {
		var members []string
		for _, key := range slices.Sorted(maps.Keys(a.Custom)) {
			members = append(members, stockQuote(key)+":"+stockQuote(a.Custom[key]))
		}
		custom = "{" + strings.Join(members, ",") + "}"
	}
	return fmt.Appendf(nil, `%s"startTime":%d,"endTime":%d,"description":%s,"notes":%s,"custom":%s}`,
		text, a.StartTime, a.EndTime, stockQuote(a.Description), stockQuote(a.Notes), custom)
}

func stockQuote(text string) string {
	const escaped, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	quoted := []byte{'"'}
	for _, r := range text {
		escape := strings.IndexRune(escaped, r)
		switch {
		case escape >= 0:
			quoted = append(quoted, '\\', letters[escape])
		case r >= ' ' && r <= 0xffff:
			quoted = utf8.AppendRune(quoted, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				quoted = fmt.Appendf(quoted, `\u%04X`, unit)
			}
		}
	}
	return string(append(quoted, '"'))
}
