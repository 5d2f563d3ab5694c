//go:build integration

package opentsdb

import (
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/tests/cluster"
)

// sampleLines returns seconds and milliseconds, integers and floats, and a Latin-1 name.
func sampleLines(metric string) []string {
	g := generator{Rand: rand.New(rand.NewPCG(7, 7))}
	lines := append(g.lines("mixed"), fmt.Sprint("mixed ", epoch, " 9007199254740993 host=café"))
	for i := range lines {
		lines[i] = metric + strings.TrimPrefix(lines[i], "mixed")
	}
	return lines
}

func TestLayouts(t *testing.T) {
	for name, c := range map[string]struct {
		config map[string]string
		// wrong is a setting that promtsd must refuse, since the rows say otherwise.
		wrong [2]string
	}{
		"salted and compacted": {
			map[string]string{
				"tsd.storage.salt.width": "1", "tsd.storage.salt.buckets": "20", "tsd.storage.enable_compaction": "true",
			},
			[2]string{"tsd.storage.salt.width", "0"},
		},
		"wide and random": {
			map[string]string{
				"tsd.storage.uid.width.metric": "4", "tsd.storage.uid.width.tagk": "2", "tsd.storage.uid.width.tagv": "5",
				"tsd.core.uid.random_metrics": "true",
			},
			[2]string{"tsd.storage.uid.width.tagv", "3"},
		},
		"appends": {
			map[string]string{"tsd.storage.enable_appends": "true"},
			[2]string{"tsd.storage.salt.width", "1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.config)
			stock, count := s.RunTSD(t), len(sampleLines("m"))
			put(t, stock, sampleLines("theirs")...)

			mistaken := s
			mistaken.Config = maps.Clone(s.Config)
			mistaken.Config[c.wrong[0]] = c.wrong[1]
			refused, err := cluster.StartPromtsd(mistaken.flags(t)...)
			if err == nil {
				refused.Close()
			}
			require.ErrorContains(t, err, c.wrong[0])

			ours := s.attach(t)
			requireSame(t, stock, ours, "theirs", count)
			put(t, ours, sampleLines("ours")...)
			put(t, ours, fmt.Sprint("theirs ", epoch+1, " 1 host=café"))
			require.NoError(t, ours.Terminate())
			require.NoError(t, ours.Restart())
			requireSame(t, stock, ours, "ours", count)
			requireSame(t, stock, ours, "theirs", count+1)
			mustRun(t, ours, "take-over")
			requireSame(t, stock, ours, "ours", count)
		})
	}
}

func TestNewTablesFollowTheConfiguration(t *testing.T) {
	s := site{cluster.Stock{HBase: shared.Get(t), Table: cluster.TableName(), Config: map[string]string{
		"tsd.storage.salt.width": "1", "tsd.storage.salt.buckets": "4", "tsd.storage.uid.width.tagv": "4",
		"tsd.core.uid.random_metrics": "true", "tsd.storage.enable_compaction": "false",
	}}}
	ours, lines := s.attach(t, "--storage.lease=2s"), sampleLines("ours")
	put(t, ours, lines...)
	require.NoError(t, ours.Terminate())
	require.NoError(t, ours.Restart())
	regions, err := s.HBase.Regions(s.Table)
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(regions), 4)
	stock := s.RunTSD(t)
	requireSame(t, stock, ours, "ours", len(lines))

	report, err := s.Fsck()
	require.NoError(t, err)
	require.Equal(t, [2]int{len(lines), 0}, [2]int{report.Datapoints, report.Errors}, report.Output)

	t.Run("a stock writer is noticed", func(t *testing.T) {
		put(t, stock, fmt.Sprint("ours ", time.Now().Unix()-5, " 1 host=intruder"))
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, len(lines)+1, countPoints(raw(c, ours, "ours"))) })
		require.Contains(t, ours.Logs(), "shared")
	})
}

func TestSharedTables(t *testing.T) {
	s := newSite(t, map[string]string{"tsd.storage.fix_duplicates": "true"})
	stock, store := s.RunTSD(t), s.store(t)
	data, count := store.Table(s.Table), len(sampleLines("m"))
	put(t, stock, sampleLines("theirs")...)

	t.Run("read-only writes nothing", func(t *testing.T) {
		before := append(cells(t, data), cells(t, store.Table(s.Table+"-uid"))...)
		ours := s.attach(t, "--read-only")
		requireSame(t, stock, ours, "theirs", count)
		require.Contains(t, get(t, ours, fmt.Sprint("/api/v1/query?query=count(theirs)&time=", epoch+60)), `"value"`)
		for _, c := range []call{
			{http.MethodPost, "/api/put", putBody([]string{"new 1700000000 1 a=b"})},
			{http.MethodGet, "/api/uid/assign?metric=new", ""},
			{http.MethodPost, "/api/annotation", `{"startTime":1700000001,"notes":"x"}`},
			{http.MethodDelete, "/api/query?start=1&m=sum:theirs", ""},
			{http.MethodPost, "/api/promtsd/take-over", ""},
		} {
			require.Equal(t, http.StatusForbidden, do(t, ours, c.method, c.path, c.body).status, c)
		}
		require.NoError(t, ours.Terminate())
		require.Equal(t, before, append(cells(t, data), cells(t, store.Table(s.Table+"-uid"))...))
		for _, suffix := range []string{"-extra", "-index", "-journal"} {
			exists, err := store.Exists(t.Context(), s.Table+suffix)
			require.NoError(t, err)
			require.False(t, exists, suffix)
		}
	})

	ours := s.attach(t)
	// plant adds a cell to the first row of a new series.
	plant := func(t *testing.T, metric, qualifier, value string) {
		put(t, stock, fmt.Sprint(metric, " ", epoch, " 1 host=old"))
		tsuid := raw(t, stock, metric)[0].TSUIDs[0]
		unhex := func(text string) []byte {
			decoded, err := hex.DecodeString(text)
			require.NoError(t, err)
			return decoded
		}
		require.NoError(t, data.Mutate(t.Context(), []table.Mutation{{
			Key: unhex(fmt.Sprintf("%s%08x%s", tsuid[:6], epoch, tsuid[6:])),
			Put: []table.Cell{{Family: "t", Qualifier: unhex(qualifier), Value: unhex(value)}},
		}}))
	}

	t.Run("old floats", func(t *testing.T) {
		plant(t, "ancient", "001b", "000000003fc00000")
		requireSame(t, stock, ours, "ancient", 2)
	})

	t.Run("duplicates", func(t *testing.T) {
		for _, value := range []string{"1", "2.5", "70000"} {
			put(t, stock, fmt.Sprint("twice ", epoch, " ", value, " host=a"))
			requireSame(t, stock, ours, "twice", 1)
		}
	})

	t.Run("a damaged cell is named", func(t *testing.T) {
		plant(t, "damaged", "00170027", "01")
		got := do(t, ours, http.MethodPost, "/api/query", rawQuery("damaged"))
		require.Equal(t, 1, countPoints(parseAnswer(t, got.body)))
		require.Contains(t, got.body, `"warnings":[`)
		require.Regexp(t, `(?m)^promtsd_damaged_cells_total [1-9]`, get(t, ours, "/metrics"))
	})

	t.Run("an orphaned UID is named", func(t *testing.T) {
		put(t, stock, fmt.Sprint("orphans ", epoch, " 1 host=kept"), fmt.Sprint("orphans ", epoch, " 2 host=gone"))
		_, err := s.Tool("UidManager", "delete", "tagv", "gone")
		require.NoError(t, err)
		got := do(t, ours, http.MethodPost, "/api/query", rawQuery("orphans"))
		require.Equal(t, 1, countPoints(parseAnswer(t, got.body)))
		require.Regexp(t, `"warnings":\["series \w+ .*has no name`, got.body)
	})

	t.Run("racing for UIDs", func(t *testing.T) {
		const names = 50
		for n := range names {
			var writers errgroup.Group
			for i, server := range []*cluster.Server{stock, ours} {
				writers.Go(func() error {
					line := fmt.Sprintf("race%d %d 1 key%d=value%d", n, epoch+i, n, n)
					got, err := send(server, http.MethodPost, "/api/put", putBody([]string{line}))
					if err != nil || got.status != http.StatusNoContent {
						return fmt.Errorf("%s: %v, %w", line, got, err)
					}
					return nil
				})
			}
			require.NoError(t, writers.Wait())
		}
		for n := range names {
			eventually(t, func(c *assert.CollectT) {
				series := raw(c, ours, fmt.Sprint("race", n))
				require.Len(c, series, 1)
				require.Len(c, series[0].Points, 2)
			})
		}
	})

	t.Run("a point sent to both is one cell", func(t *testing.T) {
		values := []string{"7", "300", "5000000000", "1.5", "0.1"}
		for _, server := range []*cluster.Server{stock, ours} {
			var lines []string
			for i, value := range values {
				lines = append(lines, fmt.Sprint("both ", epoch+i, " ", value, " via=http"),
					fmt.Sprint("both ", epoch+10+i, "000 ", value, " via=http"))
				telnet(t, server, fmt.Sprint("both ", epoch+i, " ", value, " via=telnet"))
			}
			put(t, server, lines...)
			eventually(t, func(c *assert.CollectT) { assert.Equal(c, 3*len(values), countPoints(raw(c, server, "both"))) })
		}
		timestamps := regexp.MustCompile(` @\d+`)
		rows := func() []string {
			prefix := strings.ToLower(raw(t, stock, "both")[0].TSUIDs[0][:6])
			all := timestamps.ReplaceAllString(strings.Join(cells(t, data), "\n"), "")
			return regexp.MustCompile(`(?m)^`+prefix+`.*$`).FindAllString(all, -1)
		}
		before := rows()
		require.Len(t, before, 3*len(values))
		require.NoError(t, ours.Terminate())
		require.Equal(t, before, rows())
	})
}
