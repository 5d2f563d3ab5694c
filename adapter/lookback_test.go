package adapter_test

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

const lookbackEpoch = 1_700_002_800

// valuesOver returns a range query's values, from so many seconds after the epoch.
func valuesOver(t *testing.T, s *adaptertest.Server, expression string, from, to, step int, more string) (values []string) {
	t.Helper()
	reply := s.Get(t, fmt.Sprintf("/api/v1/query_range?query=%s&start=%d&end=%d&step=%d%s",
		url.QueryEscape(expression), lookbackEpoch+from, lookbackEpoch+to, step, more))
	for _, match := range regexp.MustCompile(`\[\d+,"([^"]*)"\]`).FindAllStringSubmatch(reply, -1) {
		values = append(values, match[1])
	}
	return values
}

func TestHeldBackValuesSumRight(t *testing.T) {
	for _, store := range []table.Store{storagetest.Store(t), storagetest.SharedStore(t)} {
		s := adaptertest.StartOn(t, store, storage.Options{})
		for host, point := range []string{
			`%d,"value":100`, `%d,"value":100.0`, `%d000,"value":100`, `%d000,"value":100.00000000000001`,
		} {
			for at := 150 * host; at < 7200; at += 600 {
				body := fmt.Sprintf(`{"metric":"df.bytes.total","tags":{"host":"h%d"},"timestamp":`+point+`}`, host,
					lookbackEpoch+at)
				status, reply := s.Do(t, http.MethodPost, "/api/put", body)
				require.Equal(t, http.StatusNoContent, status, reply)
			}
		}
		storagetest.Write(t, s.DB, labels.FromStrings("__name__", "up"), format.FloatPoint(lookbackEpoch*1000, 1),
			format.FloatPoint((lookbackEpoch+600)*1000, 2))
		for range 2 {
			require.Equal(t, []string{"400"}, slices.Compact(valuesOver(t, s, "round(sum(df.bytes.total))", 600, 7000, 7, "")))
			require.Len(t, valuesOver(t, s, `df.bytes.total{host="h0"}`, 6600, 9000, 60, ""), 15)
			require.Len(t, valuesOver(t, s, `df.bytes.total{host="h0"}`, 6600, 9000, 60, "&lookback_delta=2m"), 2)
			require.Equal(t, []string{"1", "1", "1", "2", "2", "2"}, valuesOver(t, s, "up", 0, 2000, 100, ""),
				"Prometheus's own lookback is 5m")
			require.Equal(t, []string{"2"}, valuesOver(t, s, "count_over_time(up[1h]) and up", 600, 600, 1, ""))
			require.NoError(t, s.DB.Flush(t.Context()))
		}
	}
}

func TestTheLookbackFlag(t *testing.T) {
	s := adaptertest.Start(t, func(o *adapter.Options) { o.Lookback = 20 * time.Minute })
	storagetest.Write(t, s.DB, labels.FromStrings("__name__", "up"), format.FloatPoint(lookbackEpoch*1000, 1))
	require.Len(t, valuesOver(t, s, "up", 0, 2000, 60, ""), 20)
}
