package opentsdb_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/siteconf"
)

func startSite(t *testing.T, text string) *adaptertest.Server {
	site, err := siteconf.Parse(strings.NewReader(text))
	require.NoError(t, err)
	s := adaptertest.Start(t, func(o *adapter.Options) { o.Site = site })
	require.Empty(t, converse(t, s, "put m 1700000000 1 a=b _aggregate=RAW\n"))
	return s
}

func TestDatesAreInTheSitesZone(t *testing.T) {
	s := startSite(t, "tsd.core.timezone = Asia/Tokyo")
	const query = "/api/query?start=2023/11/15-07:13&end=2023/11/15-07:14&m=sum:m"
	require.Contains(t, s.Get(t, query), `"1700000000":1`)
	require.Equal(t, "[]", s.Get(t, query+"&timezone=UTC"))
	_, note := s.Do(t, http.MethodPost, "/api/annotation?start_time=2023/11/15-07:13:20&notes=x", "")
	require.Contains(t, note, `"startTime":1700000000`)
}

func TestWhatATSDReadsFromRollupsIsRefused(t *testing.T) {
	const tables = `{"intervals":[{"interval":"1m","defaultInterval":true},{"interval":"1h","table":"tsdb-1h"}]}`
	file := filepath.Join(t.TempDir(), "rollups.json")
	require.NoError(t, os.WriteFile(file, []byte(tables), 0o600))
	for setting, known := range map[string]bool{tables: true, file: true, file + ".absent.json": false} {
		s := startSite(t, "tsd.rollups.enable = true\ntsd.rollups.config = "+setting)
		for m, answered := range map[string]bool{
			"sum:m": true, "sum:0all-sum:m": true, "sum:2h-sum:rollup_raw:m": true, "sum:m{_aggregate=RAW}": true,
			"sum:5m-sum:m": known,
			"sum:2h-sum:m": false, "sum:1h-sum:rollup_fallback_raw:m": false, "sum:m{_aggregate=SUM}": false,
		} {
			status, body := s.Do(t, http.MethodGet, "/api/query?start=1&m="+m, "")
			require.Equal(t, answered, status == http.StatusOK, "%s: %s", m, body)
			require.Equal(t, !answered, strings.Contains(body, "tsd.rollups.enable"), "%s: %s", m, body)
		}
	}
}
