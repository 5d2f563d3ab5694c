package kerberos

import (
	"errors"
	"fmt"
	"strings"
)

const (
	skewed = "this machine's clock and the KDC's are too far apart"
	stale  = "the keytab is stale: the KDC has another key for this principal"
)

// causes is searched in order. gokrb5 keeps only the text of the errors that it wraps.
var causes = []struct{ sign, cause string }{
	{"KRB_AP_ERR_SKEW", skewed},
	{"KRB_AP_ERR_TKT_NYV", skewed},
	{"KDC_ERR_NEVER_VALID", skewed},
	{"clock skew", skewed},
	{"KDC_ERR_C_PRINCIPAL_UNKNOWN", "the KDC does not know this principal"},
	{"KDC_ERR_S_PRINCIPAL_UNKNOWN", "the KDC does not know this server: check --hbase.server-principal"},
	{"KDC_ERR_CLIENT_REVOKED", "the KDC has locked this principal out"},
	{"KDC_ERR_PREAUTH_FAILED", stale},
	{"keytab incorrect", stale},
	{"KRB_AP_ERR_TKT_EXPIRED", "the login has expired: run kinit again"},
	{"KDC_ERR_ETYPE_NOSUPP", "no type of key suits both the KDC and promtsd, which needs AES"},
}

// explain replaces the usual errors of the KDC by their causes.
func explain(err error) error {
	text := err.Error()
	for _, c := range causes {
		if strings.Contains(text, c.sign) {
			return errors.New(c.cause)
		}
	}
	if strings.Contains(text, "Networking_Error") {
		const lead = "to KDC: "
		_, detail, _ := strings.Cut(text, lead)
		return fmt.Errorf("no KDC answers: %s", detail)
	}
	return err
}
