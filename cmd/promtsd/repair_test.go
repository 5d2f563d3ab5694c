package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/storagetest"
)

func TestRepairListsRetriesAndDrops(t *testing.T) {
	const id = "0180000000000000010000000000000001"
	store := storagetest.SharedStore(t)
	s := adaptertest.StartOn(t, store, storage.Options{}, func(o *adapter.Options) { o.AdminAPI = true })
	s.MustPut(t, adaptertest.Explosion("m", "host", 0, 1)...)
	_, err := control.Swap(t.Context(), store.Table("tsdb-journal"),
		"\x01\x80\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00\x01", nil, []byte("x"))
	require.NoError(t, err)
	repair := func(args ...string) (string, error) {
		stdout, _, err := runCLI(t, "", append([]string{"repair", "--url", s.URL}, args...)...)
		return stdout, err
	}

	require.Contains(t, s.Get(t, "/api/v1/query?query=m"), "samples may be missing")
	require.Contains(t, s.Get(t, "/metrics"), "\npromtsd_set_aside 1\n")
	listed, err := repair()
	require.NoError(t, err)
	require.Equal(t, id+"\n  unreadable journal records, 1 in all: the record is damaged\n", listed)
	_, err = repair("--retry")
	require.ErrorContains(t, err, "the record is damaged")
	_, err = repair("--drop")
	require.ErrorContains(t, err, "needs the ID")
	_, err = repair("--drop", "00")
	require.ErrorContains(t, err, "nothing is set aside under that ID")
	_, err = repair("--drop", id)
	require.NoError(t, err)
	listed, err = repair()
	require.NoError(t, err)
	require.Equal(t, "Nothing is set aside.\n", listed)
	require.NotContains(t, s.Get(t, "/api/v1/query?query=m"), "warnings")

	_, _, err = runCLI(t, "", "repair", "--url", adaptertest.Start(t).URL)
	require.ErrorContains(t, err, "--web.enable-admin-api")
}
