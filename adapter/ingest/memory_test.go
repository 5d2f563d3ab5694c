package ingest_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/metadata"
	"github.com/promtsd/promtsd/storage/storagetest"
)

func TestARequestThatCannotFitStoresNothing(t *testing.T) {
	a, long := start(t, ""), strings.Repeat("v", 4000)
	for what, add := range map[string]func(r *ingest.Request, n int){
		"samples": func(r *ingest.Request, _ int) {
			for range 10 {
				r.Add([]byte("m k=v"), format.FloatPoint(epoch, 1), nil)
			}
		},
		"new names": func(r *ingest.Request, n int) {
			r.Add(fmt.Append(nil, "m k=", long, n), format.FloatPoint(epoch, 1), nil)
		},
		"metadata": func(r *ingest.Request, n int) {
			r.AddMetadata(metadata.Metadata{Family: fmt.Sprint("m", n), Help: long})
		},
	} {
		ctx, _ := httpio.NewMemory(1 << 20).Open(t.Context())
		request := a.protocol.Begin("sender")
		request.ChargeTo(ctx)
		for n := range 1000 {
			add(request, n)
		}
		require.Less(t, request.Len(), 6000, what)
		_, err := request.Commit(ctx)
		require.ErrorContains(t, err, "--memory.limit", what)
		require.Equal(t, http.StatusRequestEntityTooLarge, httpio.WriteStatus(err), what)
	}
	require.Empty(t, a.stored())
	require.Equal(t, "ok", a.send(epoch, "m k=v"))
}

// The counts have room for a few of the hours, so each is read again while the request is not yet stored.
func TestLimitsStayExactInARequestOfMoreHoursThanFit(t *testing.T) {
	const hours, limit = 100, 300
	options := storage.Options{Memory: 4 << 20}
	a := startOn(t, storagetest.Store(t), options, fmt.Sprint("max_series: ", limit))
	request := a.protocol.Begin("sender")
	for _, series := range manySeries(limit + 100) {
		for hour := range int64(hours) {
			request.Add([]byte(series), format.FloatPoint(epoch-2*hour*format.Hour, 1), nil)
		}
	}
	result, err := request.Commit(t.Context())
	require.NoError(t, err)
	require.Equal(t, hours*limit, result.Samples)
	require.Len(t, result.Refused, hours*100)
}
