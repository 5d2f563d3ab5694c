package kerberos

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func tempFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestAModernConfigurationLoads(t *testing.T) {
	const text = "includedir /etc/krb5.conf.d/\n[libdefaults]\n  dns_canonicalize_hostname = fallback\n  default_realm = R\n"
	settings, err := loadConfig(filepath.Join(t.TempDir(), "absent") + ":" + tempFile(t, text))
	require.NoError(t, err)
	require.Equal(t, "R", settings.LibDefaults.DefaultRealm)
}

func TestDamagedCredentialsAreNamedAndNotQuoted(t *testing.T) {
	t.Setenv("KRB5_CONFIG", tempFile(t, "[libdefaults]\n"))
	keytab := tempFile(t, "\x05\x02\x00\x00\x01\x00secret")
	_, err := New(Options{Keytab: keytab}).Ticket(t.Context(), "host")
	require.EqualError(t, err, keytab+" is no keytab")

	t.Setenv("KRB5CCNAME", tempFile(t, "\x05\x04\x00\x00\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x7f\xff"))
	_, err = New(Options{}).Ticket(t.Context(), "host")
	require.ErrorContains(t, err, "is damaged")
}
