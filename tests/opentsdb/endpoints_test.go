//go:build integration

package opentsdb

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/tests/cluster"
)

func TestEndpoints(t *testing.T) {
	s := newSite(t, nil)
	stock := s.RunTSD(t)
	// In milliseconds, since stock's /api/query/last misreads some offsets in seconds.
	recent := time.Now().Add(-time.Minute).UnixMilli()
	put(t, stock,
		fmt.Sprint("sys.cpu ", recent-5000, " 1 host=web01 dc=east"), fmt.Sprint("sys.cpu ", recent, " 2.5 host=web01 dc=east"),
		fmt.Sprint("sys.cpu ", recent, " 3 host=web02 dc=east"), fmt.Sprint("sys.mem ", epoch, " 4 host=web01"))
	ours := s.attach(t)
	tsuid := raw(t, stock, "sys.mem")[0].TSUIDs[0]

	t.Run("same replies", func(t *testing.T) {
		took := regexp.MustCompile(`"time":[0-9.]+`)
		for _, line := range []string{
			"GET /api/suggest?type=metrics&q=sys", "GET /api/v1/suggest/?type=tagv&max=2", "GET /api/Suggest?type=tagk&q=none",
			`POST /api/suggest {"type":"tagv","q":"web","max":1}`, "GET /api/dropcaches",
			"GET /api/query/last?timeseries=sys.cpu%7Bhost=web01,dc=east%7D&back_scan=2&resolve",
			`POST /api/query/last {"queries":[{"metric":"sys.cpu","tags":{"host":"web02","dc":"east"}}],"backScan":2}`,
			"GET /api/query/last?back_scan=2&tsuids=" + tsuid,
			`POST /api/search/lookup {"metric":"sys.mem","tags":[{"key":"host","value":"*"}],"useMeta":false}`,
			`POST /api/put?details {"metric":"sys.mem","timestamp":0,"value":1,"tags":{"a":"b"}}`,
			`POST /api/put?details [{"metric":"sys.mem","timestamp":1700000000,"value":NaN,"tags":{"a":"b"}}]`,
			`POST /api/put?summary&sync&sync_timeout=30000 ` +
				`{"metric":"other","timestamp":"1700000000","value":"1e3","tags":{"a":7}}`,
			"GET /api/uid/assign?metric=sys.cpu&tagk=host",
		} {
			parts := strings.SplitN(line+" ", " ", 3)
			want := do(t, stock, parts[0], parts[1], strings.TrimSpace(parts[2]))
			got := do(t, ours, parts[0], parts[1], strings.TrimSpace(parts[2]))
			assert.Equal(t, want.status, got.status, line)
			assert.JSONEq(t, took.ReplaceAllString(want.body, `"time":0`), took.ReplaceAllString(got.body, `"time":0`), line)
		}
	})

	t.Run("same errors", func(t *testing.T) {
		message := func(r reply) string {
			var failure struct{ Error struct{ Message string } }
			require.NoError(t, json.Unmarshal([]byte(r.body), &failure), r.body)
			return fmt.Sprint(r.status, " ", failure.Error.Message)
		}
		for _, line := range []string{
			"GET /api/put", "POST /api/put", "POST /api/put []", "POST /api/put 7", "POST /api/put [{", "GET /api/nothing",
			"GET /api/query?m=sum:sys.cpu", "GET /api/query?start=1h-ago", "POST /api/query", `POST /api/query {"queries":[]}`,
			"GET /api/query?start=1h-ago&m=sum:nothing", "GET /api/query?start=1h-ago&m=sum:sys.cpu%7Bnothing=*%7D",
			"GET /api/query?start=1h-ago&m=sum:sys.cpu%7Bhost=web01%7Cnothing%7D", "GET /api/query?start=1h-ago&m=total:sys.cpu",
			"GET /api/query?start=1h-ago&m=sum:1m-total:sys.cpu", "GET /api/query?start=1700000001&end=1700000000&m=sum:sys.cpu",
			"GET /api/suggest?type=x", "GET /api/uid/assign", "POST /api/dropcaches", "GET /api/annotation?start_time=1700000007",
		} {
			parts := strings.SplitN(line+" ", " ", 3)
			ask := func(server *cluster.Server) string {
				return message(do(t, server, parts[0], parts[1], strings.TrimSpace(parts[2])))
			}
			assert.Equal(t, ask(stock), ask(ours), line)
		}
	})

	t.Run("same names", func(t *testing.T) {
		words := regexp.MustCompile(`"\w+"(:\{|,|\])`)
		for _, path := range []string{"/api/aggregators", "/api/config/filters"} {
			names := func(server *cluster.Server) []string {
				return words.FindAllString(strings.ReplaceAll(get(t, server, path), `"]`, `",`), -1)
			}
			require.NotEmpty(t, names(stock))
			require.ElementsMatch(t, names(stock), names(ours), path)
		}
	})

	t.Run("annotations pass both ways", func(t *testing.T) {
		for i, pair := range [][2]*cluster.Server{{stock, ours}, {ours, stock}} {
			writer, other := pair[0], pair[1]
			for _, id := range []string{"", tsuid} {
				at := []int{epoch + 11, epoch + 800}[i] // The second ends in 000, which stock stores oddly.
				path := fmt.Sprintf("/api/annotation?tsuid=%s&start_time=%d", id, at)
				body := func(fields string) string { return fmt.Sprintf(`{"tsuid":%q,"startTime":%d,%s}`, id, at, fields) }
				written := do(t, writer, http.MethodPost, "/api/annotation",
					body(`"description":"café <b>\n\"\u001f\u2028😀","custom":{"by":"ops","at":"1"}`))
				require.JSONEq(t, written.body, get(t, other, path))
				merged := do(t, other, http.MethodPost, "/api/annotation", body(`"notes":"more"`))
				require.JSONEq(t,
					body(`"description":"café <b>\n\"\u001f\u2028😀","custom":{"by":"ops","at":"1"},"notes":"more","endTime":0`),
					merged.body)
				query := fmt.Sprintf("/api/query?start=%d&end=%d&m=sum:sys.mem&global_annotations", epoch, epoch+900)
				require.Contains(t, get(t, ours, query), `"notes":"more"`)
				require.Equal(t, parseAnswer(t, get(t, stock, query)), parseAnswer(t, get(t, ours, query)))
				require.Equal(t, http.StatusNoContent, do(t, writer, http.MethodDelete, path, "").status)
				eventually(t, func(c *assert.CollectT) {
					assert.Equal(c, http.StatusNotFound, do(t, other, http.MethodGet, path, "").status)
				})
			}
		}
	})
}
