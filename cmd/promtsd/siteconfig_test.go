package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
)

func TestASiteWithAuthenticationDoesNotComeUpOpen(t *testing.T) {
	site := "--opentsdb.config=" + tempFile(t, "tsd.core.authentication.enable = true\ntsd.uidfilter.enable = true")
	logins := "--web.config.file=" + adaptertest.NewWebConfig(t).File
	noLogins := "--web.config.file=" + tempFile(t, "basic_auth_users: {}")
	for _, c := range []struct {
		flags []string
		want  string
	}{
		{nil, "--web.config.file"},
		{[]string{"--read-only"}, "--web.config.file"},
		{[]string{noLogins}, "--web.config.file"},
		{[]string{logins, "--telnet=on"}, "--telnet=on"},
	} {
		args := []string{"serve", "--listen=127.0.0.1:0", "--storage.path", t.TempDir(), site}
		_, log, err := runCLI(t, "", append(args, c.flags...)...)
		require.ErrorContains(t, err, "tsd.core.authentication.enable")
		require.ErrorContains(t, err, c.want)
		require.Contains(t, log, "key=tsd.uidfilter.enable")
	}
	_, stop := startServe(t, t.TempDir(), site, logins)
	require.NoError(t, stop())
}
