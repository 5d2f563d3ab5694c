//go:build integration

package kerberos

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/tests/cluster"
)

func (s *site) mistakes(t *testing.T) {
	keytab := "--hbase.keytab=" + s.keytab
	stale := s.add(t, "stale")
	require.NoError(t, s.kdc.Admin("cpw", "-randkey", "stale"))
	gone := s.add(t, "gone")
	require.NoError(t, s.kdc.Admin("delprinc", "-force", "gone"))
	s.add(t, "other/localhost")

	for _, c := range []struct {
		name, cause string
		flags       []string
	}{
		{"no credentials given", "requires Kerberos authentication: give --hbase.keytab", nil},
		{"no kinit", "no Kerberos credentials", []string{siteConfig(t)}},
		{"not a keytab", "is no keytab", []string{"--hbase.keytab=" + s.kdc.Config}},
		{"principal not in the keytab", "has no key for typo@", []string{keytab, "--hbase.principal=typo"}},
		{"unknown principal", "does not know this principal", []string{"--hbase.keytab=" + gone}},
		{"stale keytab", "the keytab is stale", []string{"--hbase.keytab=" + stale}},
		{"unknown server", "does not know this server", []string{keytab, "--hbase.server-principal=typo/_HOST"}},
		{"another server", "refuses a ticket for other/localhost", []string{keytab, "--hbase.server-principal=other/_HOST"}},
		{"missing grant", "grant it RWC", []string{"--hbase.keytab=" + s.add(t, "stranger")}},
	} {
		t.Run(c.name, func(t *testing.T) { s.requireCause(t, c.cause, c.flags...) })
	}
	t.Run("clock skew", func(t *testing.T) {
		ahead := startKDC(t, "LD_PRELOAD=/usr/$LIB/faketime/libfaketime.so.1", "FAKETIME=+1h")
		keytab, err := ahead.Add("metrics")
		require.NoError(t, err)
		s.requireCause(t, "clock and the KDC's are too far apart", "--hbase.keytab="+keytab)
	})
}

// requireCause checks that promtsd exits, and names the cause in its last line.
func (s *site) requireCause(t *testing.T, cause string, flags ...string) {
	binary, err := cluster.PromtsdBinary()
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	args := slices.Concat([]string{"serve", "--listen=127.0.0.1:0"}, s.hbase.Flags("tsdb"), flags)
	printed, err := exec.CommandContext(ctx, binary, args...).CombinedOutput()
	require.Error(t, err)
	require.NoError(t, ctx.Err(), "%s", printed)
	lines := strings.Split(strings.TrimSpace(string(printed)), "\n")
	last := lines[len(lines)-1]
	t.Log(last)
	require.Contains(t, last, cause, "%s", printed)
}
