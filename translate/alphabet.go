// Package translate maps between Prometheus's model and OpenTSDB's: labels to
// a metric and tags, any name into OpenTSDB's alphabet, and matchers to tag
// conditions. It holds only pure functions.
package translate

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Alphabet is the set of characters that a stock TSD stores in a name.
type Alphabet struct {
	legal [unicode.MaxLatin1 + 1]bool
}

// NewAlphabet returns stock's alphabet, widened by a site's allow_specialchars.
// Stock stores Latin-1, so no character beyond it is ever legal.
func NewAlphabet(specialChars string) Alphabet {
	var a Alphabet
	// NUL stays illegal: that name would be the row of the UID counters.
	for r := rune(1); r <= unicode.MaxLatin1; r++ {
		isDigit := '0' <= r && r <= '9'
		a.legal[r] = unicode.IsLetter(r) || isDigit || strings.ContainsRune("-_./"+specialChars, r)
	}
	return a
}

// Escape returns the name under which valid UTF-8 is stored. A legal name is
// stored as it is, unless it would be taken for an escaped one.
func (a Alphabet) Escape(name string) string {
	if a.needsEscape(name) {
		return a.quote(name)
	}
	return name
}

// Unescape is the inverse of Escape.
func (a Alphabet) Unescape(stored string) string {
	if !strings.Contains(stored, "_x") {
		return stored
	}
	if name := unquote(stored); name != stored && a.quote(name) == stored && a.needsEscape(name) {
		return name
	}
	return stored
}

func (a *Alphabet) needsEscape(name string) bool {
	for _, r := range name {
		if !a.has(r) {
			return true
		}
	}
	// Each round of quoting doubles the marks, so this recursion is shallow.
	return a.Unescape(name) != name
}

func (a *Alphabet) has(r rune) bool { return r <= unicode.MaxLatin1 && a.legal[r] }

// quote writes each illegal rune, and each _ before an x, as _xHHHH_.
func (a *Alphabet) quote(name string) string {
	var out []byte
	for i, r := range name {
		if a.has(r) && !strings.HasPrefix(name[i:], "_x") {
			out = append(out, string(r)...)
		} else {
			out = fmt.Appendf(out, "_x%04X_", r)
		}
	}
	return string(out)
}

// unquote undoes quote. What it makes of other text does not matter, since
// Unescape quotes the result again to check it.
func unquote(quoted string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(quoted, "_x")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		digits, after, _ := strings.Cut(rest, "_")
		r, _ := strconv.ParseInt(digits, 16, 32)
		out.WriteRune(rune(r))
		quoted = after
	}
}
