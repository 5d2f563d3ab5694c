package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
)

func TestDeleteNeedsYes(t *testing.T) {
	server := adaptertest.Start(t, adaptertest.AnyDate, func(o *adapter.Options) { o.AdminAPI = true }).URL
	remoteWrite(t, server, seriesAt("m", 1, copyBase, copyBase+1, copyBase+2), seriesAt("kept", 1, copyBase+1))
	run := func(args ...string) string {
		stdout, _, err := runCLI(t, "", append([]string{"delete", "--url", server}, args...)...)
		require.NoError(t, err)
		return stdout
	}
	require.Equal(t, `{__name__="m", "host.name"="a:1"}`+"\nWould delete 3 samples of 1 series. Add --yes to delete them.\n",
		run("m"))
	require.Equal(t, "Deleted 2 samples of 1 series.\n", run("--start", "1800000000001", "--yes", "m"))
	require.Contains(t, run(`{host.name="a:1"}`), "Would delete 2 samples of 2 series")
	require.Equal(t, `{__name__="kept", "host.name"="a:1"}`+"\nWould delete 1 samples of 1 series. Add --yes to delete them.\n",
		run("--start", "1800000000001", `{host.name="a:1"}`), "a series with no sample in the range is not listed")

	_, _, err := runCLI(t, "", "delete", "--url", server, "--yes", "{}")
	require.ErrorContains(t, err, "at least one matcher")
	_, _, err = runCLI(t, "", "delete", "--url", server, "disk-io/read")
	require.ErrorContains(t, err, `{"disk-io/read"`)
}
