package main

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/hbase/kerberos"
)

func TestKerberosFromASitesConfig(t *testing.T) {
	const site = "tsd.storage.hbase.zk_quorum = zk\nhbase.security.authentication = kerberos\n"
	const on = site + "hbase.security.auth.enable = true\n"
	const keys = "hbase.kerberos.regionserver.principal = site/_HOST\nhbase.rpc.protection = integrity\n"
	apply := func(text string, flags kerberos.Options) (kerberos.Options, error) {
		o := &serveOptions{siteConfig: tempFile(t, text), backend: backend{kerberos: flags}}
		err := o.applySiteConfig(slog.New(slog.DiscardHandler))
		return o.backend.kerberos, err
	}
	chosen := kerberos.Options{ServerPrincipal: "flag/_HOST", Protection: kerberos.Privacy}
	for _, c := range []struct {
		text        string
		flags, want kerberos.Options
	}{
		{text: site + keys},
		{text: on, want: kerberos.Options{ServerPrincipal: "hbase/_HOST"}},
		{text: on + keys, want: kerberos.Options{ServerPrincipal: "site/_HOST", Protection: kerberos.Integrity}},
		{text: on + keys, flags: chosen, want: chosen},
	} {
		got, err := apply(c.text, c.flags)
		require.NoError(t, err)
		require.Equal(t, c.want, got)
	}
	_, err := apply(on+"hbase.rpc.protection = private", kerberos.Options{})
	require.ErrorContains(t, err, "want authentication, integrity or privacy")
}
