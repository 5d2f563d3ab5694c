package tsdtext

import (
	"bufio"
	"fmt"
	"strconv"
	"strings"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/translate"
)

// Writer writes series so that stock's import can read every line. It leaves
// out, and counts, the samples that no line can hold.
type Writer struct {
	out      *bufio.Writer
	alphabet translate.Alphabet
	leftOut  int
	example  string
}

// NewWriter returns a Writer that spells names as they are stored.
func NewWriter(out *bufio.Writer, alphabet translate.Alphabet) *Writer {
	return &Writer{out: out, alphabet: alphabet}
}

// LeftOut returns the number of samples that were left out, and describes the first.
func (w *Writer) LeftOut() (count int, example string) { return w.leftOut, w.example }

// Write writes a line for each point of a series.
func (w *Writer) Write(series labels.Labels, points []format.Point) error {
	metric, tags, readsBack := w.spell(series)
	for _, p := range points {
		if p.Kind == format.Double && p.Bits == value.StaleNaN {
			continue // It is a marker, not a value.
		}
		if !readsBack || !tsdquery.IsFinite(p) || !isWritableTime(p.T) {
			w.leaveOut(series, p.T)
			continue
		}
		timestamp := p.T
		if p.Origin == format.Seconds || p.T <= MaxSeconds {
			timestamp /= 1000
		}
		line := append(w.out.AvailableBuffer(), metric...)
		line = strconv.AppendInt(line, timestamp, 10)
		line = append(line, ' ')
		line = tsdquery.AppendValue(line, p)
		line = append(line, tags...)
		if _, err := w.out.Write(line); err != nil {
			return err
		}
	}
	return nil
}

// isWritableTime is false for 0, which stock refuses, and for milliseconds that would be read as seconds.
func isWritableTime(millis int64) bool {
	if millis > MaxSeconds {
		return true
	}
	return millis != 0 && millis%1000 == 0
}

func (w *Writer) leaveOut(series labels.Labels, millis int64) {
	w.leftOut++
	if w.example == "" {
		w.example = fmt.Sprintf("%s at %d", Excerpt(series.String()), millis)
	}
}

// spell returns what comes before the timestamp and after the value, and
// whether it reads back. A site's special characters can keep it from that.
func (w *Writer) spell(series labels.Labels) (before, after string, readsBack bool) {
	metric, tags := translate.ToTags(series)
	before = w.alphabet.Escape(metric)
	readsBack = !strings.ContainsAny(before, " \t\r\n")
	for _, tag := range tags {
		key, value := w.alphabet.Escape(tag.Key), w.alphabet.Escape(tag.Value)
		if strings.ContainsAny(key+value, " \t\r\n=") {
			readsBack = false
		}
		after += " " + key + "=" + value
	}
	return before + " ", after + "\n", readsBack
}
