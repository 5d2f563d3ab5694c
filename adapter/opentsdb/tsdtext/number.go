package tsdtext

import (
	"bytes"
	"errors"
	"math"
	"strconv"

	"github.com/promtsd/promtsd/storage/format"
)

const (
	// MaxSeconds is the last timestamp that is read as seconds.
	MaxSeconds = math.MaxUint32
	// MaxMillis is the last that is read at all.
	MaxMillis = 9_999_999_999_999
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

// SetTime reads seconds, milliseconds, or seconds with a fraction. What is
// finer than a millisecond is cut off.
func SetTime(p *format.Point, text []byte) bool {
	whole, digits := leadingDigits(text, 0)
	if digits > 19 || whole == 0 || whole > MaxMillis {
		return false
	}
	p.T, p.Origin = int64(whole), format.Millis
	if whole <= MaxSeconds {
		p.T, p.Origin = p.T*1000, format.Seconds
	}
	if digits == len(text) {
		return true
	}
	fraction := text[digits+1:]
	_, decimals := leadingDigits(fraction, 0)
	if text[digits] != '.' || decimals < len(fraction) {
		return false
	}
	if whole <= MaxSeconds && len(fraction) > 0 {
		millis := [3]byte{'0', '0', '0'}
		copy(millis[:], fraction)
		n, _ := leadingDigits(millis[:], 0)
		p.T, p.Origin = p.T+int64(n), format.Millis
	}
	return true
}

var (
	errNotNumber = errors.New("not a number")
	// ErrNotFinite is a number that OpenTSDB cannot store.
	ErrNotFinite = errors.New("value is NaN or Infinite")
)

// exactDigits is how many decimal digits a float64 always holds exactly.
const exactDigits = 15

// SetValue reads an Integer from text with no '.' or exponent, and else a Double.
func SetValue(p *format.Point, text []byte) error {
	number := text
	negative := false
	isSigned := len(number) > 0 && (number[0] == '-' || number[0] == '+')
	if isSigned {
		negative = number[0] == '-'
		number = number[1:]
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
		return ErrNotFinite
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
