package transfer_test

import (
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/golang/snappy"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/transfer"
	"github.com/promtsd/promtsd/internal/wire"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
)

// batchOf lays out, as the documentation says, a batch with one field for the series m.
func batchOf(field byte, content []byte) string {
	key := wire.Append(wire.Append(nil, 1, []byte("__name__")), 2, []byte("m"))
	return string(snappy.Encode(nil, wire.Append(wire.Append(nil, 1, key), field, content)))
}

func pointBatch(p format.Point, blob string) string {
	var run format.Run
	run.Add(p, []byte(blob))
	return batchOf(2, new(format.Stream).Append(nil, &run, run.Points[0]))
}

func TestWriteRefuses(t *testing.T) {
	server := adaptertest.Start(t)
	hugeNote := `{"startTime":1,"notes":"` + strings.Repeat("x", annotation.MaxBytes) + `"}`
	for want, body := range map[string]string{
		"a deletion is not a sample": pointBatch(format.Point{T: 1, Bits: 2, Kind: format.Deletion}, ""),
		"has a fraction":             pointBatch(format.Point{T: 1, Origin: format.Seconds}, ""),
		"needs 8 bytes":              pointBatch(format.Point{Kind: format.Single, Bits: math.Float64bits(0.1)}, ""),
		"observations":               pointBatch(format.Point{Kind: format.Histogram}, "\x08\x05"),
		"has no name":                pointBatch(format.Point{Kind: format.Exemplar}, "\x0a\x00"),
		"is outside 0 to":            pointBatch(format.Point{T: -1}, ""),
		"no row key can hold":        batchOf(3, []byte(`{"startTime":0}`)),
		"over the limit":             batchOf(3, []byte(hugeNote)),
		"invalid_metadata":           batchOf(4, nil),
		"field 9 is unknown":         batchOf(9, nil),
		"not pairs":                  batchOf(1, wire.Append(nil, 1, []byte("name"))),
	} {
		status, reply := server.Do(t, http.MethodPost, transfer.WritePath, body)
		require.Equal(t, http.StatusBadRequest, status, want)
		require.Contains(t, reply, want)
	}
	selection, err := server.DB.Select(t.Context(), read.Selector{End: format.MaxTime})
	require.NoError(t, err)
	require.Empty(t, selection.Series)
}

func TestReadOnlyServerTakesNoBatch(t *testing.T) {
	store := storagetest.SharedStore(t)
	storagetest.OpenOn(t, store, storage.Options{})
	server := adaptertest.StartOn(t, store, storage.Options{ReadOnly: true})
	status, reply := server.Do(t, http.MethodPost, transfer.WritePath, batchOf(3, []byte(`{"startTime":1}`)))
	require.Equal(t, http.StatusForbidden, status, reply)
}

func TestReadRefuses(t *testing.T) {
	server := adaptertest.Start(t, func(o *adapter.Options) { o.Query.MaxSeries = 1 })
	for _, host := range []string{"a", "b"} {
		storagetest.Write(t, server.DB, labels.FromStrings("__name__", "m", "host", host), format.FloatPoint(1, 1))
	}
	for query, want := range map[string]int{
		"part=points&match=m&start=0&end=1":  http.StatusUnprocessableEntity,
		"part=other&match=m&start=0&end=1":   http.StatusBadRequest,
		"part=points&match=(&start=0&end=1":  http.StatusBadRequest,
		"part=points&match=m&start=2&end=1":  http.StatusBadRequest,
		"part=points&match=m&start=-1&end=1": http.StatusBadRequest,
	} {
		status, reply := server.Do(t, http.MethodGet, transfer.ReadPath+"?"+query, "")
		require.Equal(t, want, status, "%s: %s", query, reply)
	}
}
