package adapter_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/storagetest"
)

func TestAClockInDoubtGives503AndSaysWhy(t *testing.T) {
	ahead := func() time.Time { return time.Now().Add(730 * 24 * time.Hour) }
	db, err := storage.Open(t.Context(), storagetest.SharedStore(t), storage.Options{Clock: ahead, Retention: time.Hour})
	require.NoError(t, err)
	s := adaptertest.Serve(t, db)
	const why = "730 days ahead of HBase's"

	status, reply := s.Put(t, adaptertest.Explosion("m", "host", 0, 1)...)
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.Contains(t, reply, why)
	status, reply = s.Do(t, http.MethodGet, "/-/ready", "")
	require.Equal(t, http.StatusServiceUnavailable, status)
	require.Contains(t, reply, why)
	require.Contains(t, s.Get(t, "/api/admin/status"), why)
	require.ErrorContains(t, db.Close(t.Context()), why)
}
