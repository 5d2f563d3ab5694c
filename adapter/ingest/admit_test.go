package ingest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARequestOfSeveralAdmissionsIsStoredWhole(t *testing.T) {
	a := start(t, "")
	var series []string
	for i := range 17_000 {
		series = append(series, fmt.Sprint("m a=", i/100, " b=", i%100))
	}
	require.Empty(t, strings.Trim(a.send(epoch, series...), "ok "))
	require.Len(t, a.stored(), len(series))
}

func TestOneMetricsValuesDoNotCountForAnother(t *testing.T) {
	a := start(t, "max_values_per_tag: 1")
	require.Equal(t, "ok ok max_values_per_tag", a.send(epoch, "a k=1", "b k=2", "b k=1"))
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func manySeries(count int) (series []string) {
	for i := range count {
		series = append(series, fmt.Sprint("m k=", i))
	}
	return series
}

// A sender whose clock is wrong has every series refused.
func TestARefusedPointHoldsLittleMemory(t *testing.T) {
	a, series := start(t, ""), manySeries(50_000)
	before := liveBytes()
	result, err := a.commit(-1, series...)
	require.NoError(t, err)
	each := (liveBytes() - before) / int64(len(series))
	require.Len(t, result.Refused, len(series))
	require.Less(t, each, int64(1000))
}
