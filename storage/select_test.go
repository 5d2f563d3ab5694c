package storage_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

// openFleet writes 1,200 series over three hours, enough for the planner to have choices.
func openFleet(t *testing.T, on table.Store) (*storage.DB, *storagetest.Faulty) {
	t.Helper()
	store := &storagetest.Faulty{Store: on}
	db := storagetest.OpenOn(t, store, storage.Options{})
	var all []labels.Labels
	for n := range 1200 {
		metric := []string{"cpu", "cpu", "mem"}[n%3]
		host, core := fmt.Sprint("h", n/6), fmt.Sprint(n%6)
		all = append(all, labels.FromStrings("__name__", metric, "host", host, "core", core, "job", "node"))
	}
	series, err := storagetest.Resolve(t.Context(), db, all...)
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 1))
	for step := range int64(3) {
		require.NoError(t, db.Flush(t.Context())) // the last step stays in the head
		var batch journal.Batch
		for _, s := range series {
			if random.IntN(4) > 0 {
				batch.Add(s, format.FloatPoint(epoch+step*format.Hour, random.Float64()), nil)
			}
		}
		require.NoError(t, db.Append(&batch))
	}
	return db, store
}

func selector(t *testing.T, text string, start, end int64) read.Selector {
	t.Helper()
	matchers, err := parser.NewParser(parser.Options{}).ParseMetricSelector(text)
	require.NoError(t, err)
	return read.Selector{Start: start, End: end, Matchers: matchers}
}

func TestIndexAndScanAgree(t *testing.T) { checkIndexAgainstScan(t, storagetest.SharedStore(t)) }

func checkIndexAgainstScan(t *testing.T, store table.Store) {
	t.Helper()
	db, _ := openFleet(t, store)
	var selectors []read.Selector
	for _, text := range []string{
		`cpu`, `cpu{host="h7"}`, `cpu{job="node",host="h7"}`, `cpu{job="node"}`,
		`cpu{host=~"h1.?"}`, `cpu{host=~"h.*"}`, `{host="h7"}`,
		`{__name__=~"c.*",job="node",host=~"h2.*",core!="1"}`, `mem{host=~"h1|h2|absent",core=~".+"}`, `cpu{core="0",rack=""}`,
	} {
		for _, span := range [][2]int64{
			{0, format.MaxTime}, {epoch, epoch}, {epoch + 1, epoch + 2*format.Hour},
			{epoch - format.Day, epoch + format.Hour},
		} {
			selectors = append(selectors, selector(t, text, span[0], span[1]))
		}
	}
	var indexed []storagetest.Contents
	for _, s := range selectors {
		indexed = append(indexed, contentsOf(t, db, s))
		require.NotEmpty(t, indexed[len(indexed)-1], "%v", s)
	}
	require.NoError(t, db.Ownership().UndoTakeOver(t.Context()))
	for i, s := range selectors {
		require.Equal(t, contentsOf(t, db, s), indexed[i], "%v", s)
	}
}

func TestLabelsAndSeriesNeedNoRows(t *testing.T) {
	db, store := openFleet(t, storagetest.SharedStore(t))
	store.SetHook(func(name string, write bool, call func() error) error {
		if !write && (name == "tsdb" || name == "tsdb-extra") {
			return storagetest.ErrInjected
		}
		return call()
	})
	names, err := db.LabelNames(t.Context(), everything)
	require.NoError(t, err)
	require.Equal(t, []string{"__name__", "core", "host", "job"}, names)
	for text, want := range map[string][]string{`mem`: {"2", "5"}, `cpu{host="h7"}`: {"0", "1", "3", "4"}, `absent`: nil} {
		values, err := db.LabelValues(t.Context(), "core", selector(t, text, 0, format.MaxTime))
		require.NoError(t, err)
		require.ElementsMatch(t, want, values, text)
	}
	_, err = storagetest.Read(t.Context(), db, everything)
	require.ErrorIs(t, err, storagetest.ErrInjected, "a fault must not pass for a shorter answer")
	store.SetHook(nil)
}

func TestChargeCountsAndStops(t *testing.T) {
	db, _ := openFleet(t, storagetest.SharedStore(t))
	var series, samples atomic.Int64
	s := selector(t, `cpu{host=~"h1.*"}`, 0, format.MaxTime)
	s.Charge = func(moreSeries, moreSamples int) error {
		series.Add(int64(moreSeries))
		samples.Add(int64(moreSamples))
		return nil
	}
	contents, want := contentsOf(t, db, s), 0
	for _, entries := range contents {
		want += len(entries)
	}
	require.EqualValues(t, len(contents), series.Load())
	require.EqualValues(t, want, samples.Load())

	overBudget := errors.New("over budget")
	s.Charge = func(int, int) error { return overBudget }
	_, err := db.Select(t.Context(), s)
	require.ErrorIs(t, err, overBudget)
}

// flushHosts gives one flushed sample to each of count hosts, and then to the others.
func flushHosts(t *testing.T, db *storage.DB, count int, others ...labels.Labels) {
	t.Helper()
	var all []labels.Labels
	for n := range count {
		all = append(all, host(n))
	}
	series, err := storagetest.Resolve(t.Context(), db, append(all, others...)...)
	require.NoError(t, err)
	var batch journal.Batch
	for _, s := range series {
		batch.Add(s, format.FloatPoint(epoch, 1), nil)
	}
	require.NoError(t, db.Append(&batch))
	require.NoError(t, db.Flush(t.Context()))
}

func TestAWideScanMeetsEveryRowOnce(t *testing.T) {
	db := storagetest.OpenOn(t, storagetest.SharedStore(t), storage.Options{})
	const hosts = 5000
	flushHosts(t, db, hosts)
	var samples atomic.Int64
	contents := contentsOf(t, db, read.Selector{Start: epoch, End: epoch, Charge: func(_, fetched int) error {
		samples.Add(int64(fetched))
		return nil
	}})
	require.Len(t, contents, hosts)
	require.EqualValues(t, hosts, samples.Load())
}

func TestASelectorWithNoMetricCostsWhatItMatches(t *testing.T) {
	store := &countingGets{Store: storagetest.Store(t)}
	db := storagetest.OpenOn(t, store, storage.Options{})
	const metrics, days = 100, 50
	var daily []format.Point
	for day := range int64(days) {
		daily = append(daily, format.FloatPoint(epoch+day*format.Day, 1))
	}
	storagetest.Write(t, db, labels.FromStrings("__name__", "wanted", "team", "tiny"), daily...)
	for n := range metrics {
		storagetest.Write(t, db, labels.FromStrings("__name__", fmt.Sprint("m", n), "job", "big"), daily...)
	}
	require.NoError(t, db.Flush(t.Context()))
	for _, text := range []string{`{team="tiny"}`, `{team=~"t.*"}`, `{team="tiny", __name__=~"w.+"}`} {
		store.rows.Store(0)
		wanted := selector(t, text, 0, format.MaxTime)
		wanted.LabelsOnly = true
		selection, err := db.Select(t.Context(), wanted)
		require.NoError(t, err)
		require.Len(t, selection.Series, 1, text)
		require.Less(t, store.rows.Load(), int64(10*days), text)
	}
}

// countingGets counts the rows of the index that are asked for.
type countingGets struct {
	table.Store
	rows atomic.Int64
}

func (s *countingGets) Table(name string) table.Table {
	if name != "tsdb-index" {
		return s.Store.Table(name)
	}
	return countedTable{s.Store.Table(name), &s.rows}
}

type countedTable struct {
	table.Table
	rows *atomic.Int64
}

func (t countedTable) Get(ctx context.Context, keys [][]byte, filter table.Filter, visit func(int, table.Row) error) error {
	t.rows.Add(int64(len(keys)))
	return t.Table.Get(ctx, keys, filter, visit)
}
