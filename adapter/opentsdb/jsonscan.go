package opentsdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The skip functions check one piece of JSON that starts at data[i], and return
// the index after it. On a fault they return its index complemented, which is
// negative. They copy nothing, so that a known series costs no allocation.

// maxDepth bounds the nesting within a data point.
const maxDepth = 64

// at is data[i], or 0 past either end.
func at(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// isSpace settles most bytes with its first comparison.
func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t') }

func skipSpace(data []byte, i int) int {
	for uint(i) < uint(len(data)) && isSpace(data[i]) {
		i++
	}
	return i
}

func skipString(data []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	if at(data, i) != '"' {
		return ^i
	}
	i++
	for {
		// Eight bytes at a time, up to a quote, a backslash or a control character.
		for i+8 <= len(data) {
			word := binary.LittleEndian.Uint64(data[i:])
			special := (((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones) | (word - ' '*ones)) &^ word & highs
			if special != 0 {
				i += bits.TrailingZeros64(special) / 8
				break
			}
			i += 8
		}
		switch c := at(data, i); {
		case c == '"':
			return i + 1
		case c < ' ':
			return ^i
		case c != '\\':
			i++
		case strings.IndexByte(escapeLetters, at(data, i+1)) >= 0:
			i += 2
		case escapedUnit(data[i:]) >= 0:
			i += unitBytes
		default:
			return ^i
		}
	}
}

const (
	escapeLetters  = `"\/bfnrt`
	escapeMeanings = "\"\\/\b\f\n\r\t"
	unitBytes      = len(`\u0000`)
)

// escapedUnit reads the \u escape at the start of data, or returns -1.
func escapedUnit(data []byte) rune {
	if len(data) >= unitBytes && data[0] == '\\' && data[1] == 'u' {
		if unit, err := strconv.ParseUint(string(data[2:unitBytes]), 16, 16); err == nil {
			return rune(unit)
		}
	}
	return -1
}

func skipDigits(data []byte, i int) int {
	first := i
	for isDigit(at(data, i)) {
		i++
	}
	if i == first {
		return ^i
	}
	return i
}

func skipNumber(data []byte, i int) int {
	if at(data, i) == '-' {
		i++
	}
	if at(data, i) == '0' {
		i++
	} else {
		i = skipDigits(data, i)
	}
	if at(data, i) == '.' {
		i = skipDigits(data, i+1)
	}
	if at(data, i)|' ' == 'e' {
		i++
		if at(data, i) == '+' || at(data, i) == '-' {
			i++
		}
		i = skipDigits(data, i)
	}
	return i
}

// skipWord also takes the words that Python writes for floats, as stock does,
// so that they fail one point and not its whole batch.
func skipWord(data []byte, i int) int {
	for _, word := range [...]string{"null", "true", "false", "NaN", "Infinity", "-Infinity"} {
		if len(data)-i >= len(word) && string(data[i:i+len(word)]) == word {
			return i + len(word)
		}
	}
	return ^i
}

func skipValue(data []byte, i, depth int) int {
	switch c := at(data, i); {
	case c == '"':
		return skipString(data, i)
	case isDigit(c), c == '-' && at(data, i+1) != 'I':
		return skipNumber(data, i)
	case c != '{' && c != '[':
		return skipWord(data, i)
	case depth == maxDepth:
		return ^i
	}
	closer := data[i] + 2 // '}' for '{', and ']' for '['.
	i = skipSpace(data, i+1)
	if at(data, i) == closer {
		return i + 1
	}
	for {
		if closer == '}' {
			i = skipColon(data, skipString(data, i))
			if i < 0 {
				return i
			}
		}
		if at(data, i) == '"' {
			i = skipString(data, i)
		} else {
			i = skipValue(data, i, depth+1)
		}
		var more bool
		i, more = skipComma(data, i, closer)
		if !more {
			return i
		}
	}
}

// skipColon goes from the end of a member's name to its value. A fault passes through.
func skipColon(data []byte, i int) int {
	i = skipSpace(data, i)
	if at(data, i) == ':' {
		return skipSpace(data, i+1)
	}
	return min(i, ^i)
}

// skipComma goes from the end of an element to the next one, or past the
// closer. A fault passes through.
func skipComma(data []byte, i int, closer byte) (next int, more bool) {
	i = skipSpace(data, i)
	switch at(data, i) {
	case ',':
		return skipSpace(data, i+1), true
	case closer:
		return i + 1, false
	}
	return min(i, ^i), false
}

// skipObject visits the raw name and value of each member.
func skipObject(data []byte, i int, visit func(name, value []byte)) int {
	if at(data, i) != '{' {
		return ^i
	}
	i = skipSpace(data, i+1)
	if at(data, i) == '}' {
		return i + 1
	}
	for more := true; more; {
		nameEnd := skipString(data, i)
		start := skipColon(data, nameEnd)
		if start < 0 {
			return start
		}
		end := skipValue(data, start, 1)
		if end < 0 {
			return end
		}
		visit(data[i:nameEnd], data[start:end])
		i, more = skipComma(data, end, '}')
	}
	return i
}

// scalarText returns what a checked string holds, or a number or word as it
// was written. Null is empty. The result may alias the token.
func scalarText(token []byte) ([]byte, error) {
	switch at(token, 0) {
	case '"':
		if text := token[1 : len(token)-1]; bytes.IndexByte(text, '\\') < 0 {
			return text, nil
		}
		return unescapeJSON(token[1 : len(token)-1])
	case 'n':
		return nil, nil
	case '{', '[':
		return nil, errors.New("a list or an object stands where a string belongs")
	}
	return token, nil
}

// unescapeJSON differs from encoding/json in replacing nothing with U+FFFD,
// which would alter a name and could merge two series.
func unescapeJSON(text []byte) ([]byte, error) {
	out := make([]byte, 0, len(text))
	for len(text) > 0 {
		switch {
		case text[0] != '\\':
			out = append(out, text[0])
			text = text[1:]
		case text[1] != 'u':
			out = append(out, escapeMeanings[strings.IndexByte(escapeLetters, text[1])])
			text = text[2:]
		default:
			r := escapedUnit(text)
			text = text[unitBytes:]
			if utf16.IsSurrogate(r) {
				r = utf16.DecodeRune(r, escapedUnit(text))
				if r == utf8.RuneError {
					return nil, errors.New(`a \u escape holds half of a surrogate pair`)
				}
				text = text[unitBytes:]
			}
			out = utf8.AppendRune(out, r)
		}
	}
	return out, nil
}
