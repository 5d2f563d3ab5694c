package tsdtext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/promtsd/promtsd/adapter/guard"
)

// Excerpt quotes a sender's text for a message, which stays one short line.
func Excerpt[T string | []byte](text T) string {
	const maxBytes = 100
	if len(text) > maxBytes {
		return strconv.Quote(string(text[:maxBytes])) + "..."
	}
	return strconv.Quote(string(text))
}

// OneLine keeps a message from being read as several.
func OneLine(message string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, message)
}

// InvalidSample is the refusal of a point that cannot be parsed.
func InvalidSample(metric []byte, fault string) *guard.Refusal {
	return &guard.Refusal{Reason: guard.InvalidSample, Metric: string(metric), Message: fault}
}

// FormatUID writes a UID of width bytes in hex, as stock's tools do.
func FormatUID(id uint64, width int) string { return fmt.Sprintf("%0*X", 2*width, id) }
