package adapter_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
)

func TestTheLookbackBlockAndItsReload(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yml")
	save := func(content string) { require.NoError(t, os.WriteFile(path, []byte(content), 0o600)) }
	save("lookback:\n- {match: 'up{job=\"a\"}', delta: 2m}\n- {match: up, delta: 30m}\n")
	s := adaptertest.Start(t, func(o *adapter.Options) { o.ConfigFile = path })
	for _, series := range [][2]string{{"up", "a"}, {"up", "b"}, {"other", "a"}} {
		set := labels.FromStrings("__name__", series[0], "job", series[1])
		storagetest.Write(t, s.DB, set, format.FloatPoint(lookbackEpoch*1000, 1))
	}
	minutes := func(expression, more string) int { return len(valuesOver(t, s, expression, 0, 7200, 60, more)) }
	require.Equal(t, 2, minutes(`up{job="a"}`, ""))
	require.Equal(t, 30, minutes(`up{job="b"}`, ""))
	require.Equal(t, 5, minutes("other", ""))
	require.Equal(t, 7+7, minutes("up", "&lookback_delta=7m"))

	save("lookback: [{match: other, delta: 1h}]\n")
	status, reply := s.Do(t, http.MethodPost, "/-/reload", "")
	require.Equal(t, http.StatusOK, status, reply)
	require.Equal(t, 5+5, minutes("up", ""))
	require.Equal(t, 60, minutes("other", ""))

	save("lookback: [{match: other, delta: soon}]\n")
	status, reply = s.Do(t, http.MethodPost, "/-/reload", "")
	require.Equal(t, http.StatusInternalServerError, status)
	require.Contains(t, reply, "line 1: delta")
	require.Equal(t, 60, minutes("other", ""))

	options := adapter.DefaultOptions()
	options.Listen, options.ConfigFile = "127.0.0.1:0", path
	_, err := adapter.Listen(options)
	require.ErrorContains(t, err, "--config.file: "+path+": line 1")
}
