package siteconf

import (
	"fmt"
	"strconv"
	"strings"
)

// property is one entry of a Java properties file, still escaped.
type property struct {
	line       int
	key, value string
}

const propertySpace = " \t\f"

// splitProperties cuts text into entries by the rules of java.util.Properties.
func splitProperties(text string) []property {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	var entries []property
	for i := 0; i < len(lines); i++ {
		first := i + 1
		line := strings.TrimLeft(lines[i], propertySpace)
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		var entry strings.Builder
		for isContinued(line) {
			entry.WriteString(line[:len(line)-1])
			line = ""
			if i+1 < len(lines) {
				i++
				line = strings.TrimLeft(lines[i], propertySpace)
			}
		}
		key, value := cutProperty(entry.String() + line)
		entries = append(entries, property{line: first, key: key, value: value})
	}
	return entries
}

// isContinued reports a line that ends in a backslash which is not itself escaped.
func isContinued(line string) bool {
	backslashes := len(line) - len(strings.TrimRight(line, `\`))
	return backslashes%2 == 1
}

// cutProperty ends the key at the first unescaped '=', ':' or space.
func cutProperty(entry string) (key, value string) {
	for i := 0; i < len(entry); i++ {
		if entry[i] == '\\' {
			i++
		} else if strings.IndexByte("=:"+propertySpace, entry[i]) >= 0 {
			value = strings.TrimLeft(entry[i:], propertySpace)
			if strings.HasPrefix(value, "=") || strings.HasPrefix(value, ":") {
				value = strings.TrimLeft(value[1:], propertySpace)
			}
			return entry[:i], value
		}
	}
	return entry, ""
}

// unescapeProperty resolves backslashes. One before an ordinary character is dropped.
func unescapeProperty(s string) (string, error) {
	var out strings.Builder
	for i := 0; i < len(s); i++ {
		if s[i] != '\\' || i+1 == len(s) {
			out.WriteByte(s[i])
			continue
		}
		i++
		if control := strings.IndexByte("tnrf", s[i]); control >= 0 {
			out.WriteByte("\t\n\r\f"[control])
		} else if s[i] == 'u' {
			digits := s[i+1 : min(i+5, len(s))]
			code, err := strconv.ParseUint(digits, 16, 16)
			if err != nil || len(digits) < 4 {
				return "", fmt.Errorf(`\u must be followed by four hex digits, not %q`, digits)
			}
			out.WriteRune(rune(code))
			i += 4
		} else {
			out.WriteByte(s[i])
		}
	}
	return out.String(), nil
}
