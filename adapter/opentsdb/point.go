package opentsdb

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/prometheus/common/model"

	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/storage/format"
)

const (
	// maxSeconds is the last timestamp that is read as seconds.
	maxSeconds = math.MaxUint32
	// maxMillis is the last that is read at all.
	maxMillis = 9_999_999_999_999
)

// leadingDigits returns the number that the digits at the start of text spell,
// which is right for up to 19 of them, and how many there are.
func leadingDigits(text []byte, n uint64) (uint64, int) {
	for i, c := range text {
		if c-'0' > 9 {
			return n, i
		}
		n = n*10 + uint64(c-'0')
	}
	return n, len(text)
}

// setTime reads seconds, milliseconds, or seconds with a fraction. What is
// finer than a millisecond is cut off.
func setTime(p *format.Point, text []byte) bool {
	whole, digits := leadingDigits(text, 0)
	if digits > 19 || whole == 0 || whole > maxMillis {
		return false
	}
	p.T, p.Origin = int64(whole), format.Millis
	if whole <= maxSeconds {
		p.T, p.Origin = p.T*1000, format.Seconds
	}
	if digits == len(text) {
		return true
	}
	fraction := text[digits+1:]
	if _, decimals := leadingDigits(fraction, 0); text[digits] != '.' || decimals < len(fraction) {
		return false
	}
	if whole <= maxSeconds && len(fraction) > 0 {
		millis := [3]byte{'0', '0', '0'}
		copy(millis[:], fraction)
		n, _ := leadingDigits(millis[:], 0)
		p.T, p.Origin = p.T+int64(n), format.Millis
	}
	return true
}

var (
	errNotNumber = errors.New("not a number")
	errNotFinite = errors.New("value is NaN or Infinite")
)

// exactDigits is how many decimal digits a float64 always holds exactly.
const exactDigits = 15

// setValue reads an Integer from text with no '.' or exponent, and else a Double.
func setValue(p *format.Point, text []byte) error {
	number, negative := text, false
	if len(number) > 0 && (number[0] == '-' || number[0] == '+') {
		number, negative = number[1:], number[0] == '-'
	}
	n, digits := leadingDigits(number, 0)
	if digits == len(number) {
		if digits == 0 || digits > 18 {
			return setUnusualValue(p, text)
		}
		if negative {
			n = -n
		}
		p.Bits, p.Kind = n, format.Integer
		return nil
	}
	if number[digits] == '.' && len(number) <= exactDigits+1 {
		// Both operands are exact, so the one division rounds correctly.
		n, decimals := leadingDigits(number[digits+1:], n)
		if decimals > 0 && digits+1+decimals == len(number) {
			value := float64(n) / math.Pow10(decimals)
			if negative {
				value = -value
			}
			p.Bits, p.Kind = math.Float64bits(value), format.Double
			return nil
		}
	}
	return setUnusualValue(p, text)
}

func setUnusualValue(p *format.Point, text []byte) error {
	if !bytes.ContainsAny(text, ".eE") {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			p.Bits, p.Kind = uint64(n), format.Integer
			return nil
		}
	} else if last := text[len(text)-1] | ' '; last == 'f' || last == 'd' {
		text = text[:len(text)-1] // Java's type suffix.
	}
	for _, c := range text {
		if c-'0' > 9 && c != '.' && c != '-' && c != '+' && c|' ' != 'e' {
			return errNotNumber
		}
	}
	value, err := strconv.ParseFloat(string(text), 64)
	if errors.Is(err, strconv.ErrRange) {
		return errNotFinite
	} else if err != nil {
		return errNotNumber
	}
	p.Bits, p.Kind = math.Float64bits(value), format.Double
	return nil
}

// narrow marks a Double that four bytes hold exactly, as stock's telnet put does.
func narrow(p *format.Point) {
	if value := math.Float64frombits(p.Bits); p.Kind == format.Double && float64(float32(value)) == value {
		p.Kind = format.Single
	}
}

// tagSet gathers the tags of one series under OpenTSDB's rules.
type tagSet map[string]string

func (s tagSet) add(key, value string) error {
	switch previous, repeated := s[key]; {
	case key == "":
		return fmt.Errorf("invalid tag: the value %s has an empty key", excerpt(value))
	case repeated && previous != value:
		return fmt.Errorf("duplicate tag: %s is both %s and %s", excerpt(key), excerpt(previous), excerpt(value))
	}
	s[key] = value
	return nil
}

func (s tagSet) build(metric string, b ingest.LabelAdder) error {
	if _, reserved := s[model.MetricNameLabel]; reserved {
		return fmt.Errorf("invalid tag: the key %s is reserved for the metric's name", model.MetricNameLabel)
	}
	b.Add(model.MetricNameLabel, metric)
	for key, value := range s {
		// To Prometheus an empty value is no label, so both protocols name the same series.
		if value != "" {
			b.Add(key, value)
		}
	}
	return nil
}

// excerpt quotes a sender's text for a message, which stays one short line.
func excerpt[T string | []byte](text T) string {
	const most = 100
	if len(text) > most {
		return strconv.Quote(string(text[:most])) + "..."
	}
	return strconv.Quote(string(text))
}
