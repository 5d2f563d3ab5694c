package siteconf

import "strings"

// HBaseLogin is how the site's TSDs log in to HBase. A text is empty when its key is absent.
type HBaseLogin struct {
	ServerPrincipal, Protection string

	enabled *bool
	method  string
}

// Kerberos reports whether they use Kerberos, which takes two keys.
func (l HBaseLogin) Kerberos() bool {
	return l.enabled != nil && *l.enabled && strings.EqualFold(l.method, "kerberos")
}
