package kerberos

import (
	"fmt"
	"strings"
)

// Protection is what guards a connection after the login. Its values are SASL's bits.
type Protection byte

// The protections, from the least to the most.
const (
	Authentication Protection = 1 << iota
	Integrity
	Privacy
)

var protectionNames = map[Protection]string{Authentication: "authentication", Integrity: "integrity", Privacy: "privacy"}

func (p Protection) String() string { return protectionNames[p] }

// Set reads a value of hbase.rpc.protection.
func (p *Protection) Set(text string) error {
	for protection, name := range protectionNames {
		if strings.EqualFold(text, name) {
			*p = protection
			return nil
		}
	}
	return fmt.Errorf("got %q, want authentication, integrity or privacy", text)
}

// choose takes the least of the offered bits that satisfies p, or the most if p is zero.
func (p Protection) choose(offered Protection) (Protection, error) {
	var most Protection
	for _, candidate := range []Protection{Authentication, Integrity, Privacy} {
		if offered&candidate == 0 {
			continue
		}
		if p != 0 && candidate >= p {
			return candidate, nil
		}
		most = candidate
	}
	switch {
	case most == 0:
		return 0, errBadToken
	case p != 0:
		return 0, fmt.Errorf("%s was asked for, and the server's hbase.rpc.protection offers only %s", p, most)
	}
	return most, nil
}
