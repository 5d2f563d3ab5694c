package storage_test

import (
	"context"
	"encoding/hex"
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/embedded"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/metadata"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

// testdata holds, for each format version, what a server that could not flush left on each back
// end: rows, an unfinished flush and records after it. A released version's files
// never change.
var writeFixtures = flag.Bool("write-fixtures", false, "write the fixtures of the present format version")

var tableFamilies = map[string][]string{
	"tsdb": {"t"}, "tsdb-extra": {"t"}, "tsdb-uid": {"id", "name"}, "tsdb-index": {"i"}, "tsdb-journal": {"j"},
}

// loadCells stores lines of "table | row | family | qualifier | value", with an optional timestamp.
func loadCells(t *testing.T, store table.Store, text string) {
	t.Helper()
	for name, families := range tableFamilies {
		require.NoError(t, store.Create(t.Context(), table.Spec{Name: name, Families: families}))
	}
	pieces := regexp.MustCompile(`"(\\.|[^"])*"|\S+`)
	decode := func(field string) (out []byte) {
		for _, piece := range pieces.FindAllString(field, -1) {
			b, err := hex.DecodeString(piece)
			if text, quoteErr := strconv.Unquote(piece); quoteErr == nil {
				b, err = []byte(text), nil
			}
			require.NoError(t, err)
			out = append(out, b...)
		}
		return out
	}
	for line := range strings.Lines(text) {
		fields := strings.Split(line+"|1", "|")
		timestamp, err := strconv.ParseInt(strings.TrimSpace(fields[5]), 10, 64)
		require.NoError(t, err)
		cell := table.Cell{
			Family:    strings.TrimSpace(fields[2]),
			Qualifier: decode(fields[3]),
			Value:     decode(fields[4]),
			Timestamp: timestamp,
		}
		require.NoError(t, store.Table(strings.TrimSpace(fields[0])).Mutate(t.Context(), []table.Mutation{
			{Key: decode(fields[1]), Put: []table.Cell{cell}},
		}))
	}
}

func TestTheDocumentedExamples(t *testing.T) {
	page, err := os.ReadFile("../docs/format.md")
	require.NoError(t, err)
	store := storagetest.SharedStore(t)
	for _, block := range regexp.MustCompile("(?s)```cells\n(.*?)```").FindAllSubmatch(page, -1) {
		loadCells(t, store, string(block[1]))
	}
	db := storagetest.OpenOn(t, store, storage.Options{})
	for _, s := range []read.Selector{
		everything, selector(t, `up{instance="a:1"}`, 0, format.MaxTime),
		selector(t, `up`, epoch, epoch+format.Hour+30_000),
	} {
		var got []string
		for _, e := range contentsOf(t, db, s)[`{__name__="up", instance="a:1"}`] {
			got = append(got, fmt.Sprint((e.T-epoch)/1000, "=", math.Float64frombits(e.Bits)))
		}
		require.Equal(t, []string{"0=1.5", "15=1.7", "30=2.2", "31=+Inf", "45=2.5", "3600=1.5", "3615=1.7", "3630=2.2"}, got)
	}
	values, err := db.LabelValues(t.Context(), "instance", everything)
	require.NoError(t, err)
	require.Equal(t, []string{"a:1"}, values)
	families, err := db.Metadata().List(t.Context(), "up", 0)
	require.NoError(t, err)
	require.Equal(t, []metadata.Metadata{{Family: "up", Type: "gauge"}}, families)
}

var fixtureSeries = []labels.Labels{
	labels.FromStrings("__name__", "bare"), labels.FromStrings("__name__", "job:up", "where", "é 日\n"),
}

// fixturePoints returns one stage's points, of every kind. A blob is its point's time.
func fixturePoints(stage int64) []format.Point {
	at := epoch + stage*format.Hour/2
	return []format.Point{
		format.FloatPoint(at, 1.25), format.FloatPoint(at+1, math.Pi), {T: at + 2, Bits: 0x7ff0000000000002},
		seconds(at+1000, -1<<40), {T: at + 1001, Bits: math.Float64bits(0.5), Kind: format.Single, Origin: format.Millis},
		{T: at + 1002, Kind: format.Histogram}, {T: at + 1003, Kind: format.Exemplar},
	}
}

func writeFixture(t *testing.T, store table.Store, options storage.Options) {
	t.Helper()
	faulty := &storagetest.Faulty{Store: store}
	options.FlushInterval = math.MaxInt64 / 2
	db, err := storage.Open(t.Context(), faulty, options)
	require.NoError(t, err)
	series, err := storagetest.Resolve(t.Context(), db, fixtureSeries...)
	require.NoError(t, err)
	for stage := range int64(3) {
		var batch journal.Batch
		for _, s := range series {
			for _, p := range fixturePoints(stage) {
				batch.Add(s, p, fmt.Append(nil, p.T))
			}
		}
		require.NoError(t, db.Append(&batch))
		if stage < 2 {
			require.Equal(t, stage == 0, db.Flush(t.Context()) == nil)
		}
		faulty.SetHook(func(name string, write bool, call func() error) error {
			if write && name == "tsdb" {
				return storagetest.ErrInjected
			}
			return call()
		})
	}
	_, err = db.Delete(t.Context(), read.Selector{Start: epoch, End: epoch}, false)
	require.NoError(t, err)
	faulty.Cut()
	require.Error(t, db.Close(context.Background()))
}

func requireFixture(t *testing.T, store table.Store, options storage.Options) {
	t.Helper()
	db := storagetest.OpenOn(t, store, options)
	for range 2 {
		for _, exemplars := range []bool{false, true} {
			want := storagetest.Contents{}
			for _, ls := range fixtureSeries {
				for _, p := range slices.Concat(fixturePoints(0)[1:], fixturePoints(1), fixturePoints(2)) {
					e := storagetest.Entry{T: p.T, Bits: p.Bits, Kind: p.Kind, Seconds: p.Origin == format.Seconds}
					if p.HasBlob() {
						e.Blob = fmt.Sprint(p.T)
					}
					if (p.Kind == format.Exemplar) == exemplars {
						want[ls.String()] = append(want[ls.String()], e)
					}
				}
			}
			require.Equal(t, want, contentsOf(t, db, read.Selector{End: format.MaxTime, Exemplars: exemplars}))
		}
		byTag := read.Selector{
			End: epoch + 1, Matchers: []*labels.Matcher{labels.MustNewMatcher(labels.MatchEqual, "where", "é 日\n")},
		}
		require.Len(t, contentsOf(t, db, byTag), 1)
		require.NoError(t, db.Flush(t.Context()))
	}
}

func fixturePath(version int, name string) string {
	return fmt.Sprintf("testdata/format-%d/%s", version, name)
}

func TestEmbeddedFixturesOpen(t *testing.T) {
	options := storage.Options{}
	if *writeFixtures {
		path := fixturePath(catalog.FormatVersion, "embedded")
		require.NoError(t, os.RemoveAll(path))
		store, err := embedded.Open(embedded.Options{Path: path})
		require.NoError(t, err)
		writeFixture(t, store, options)
		require.NoError(t, store.Close())
	}
	for version := 1; version <= catalog.FormatVersion; version++ {
		folder := t.TempDir()
		require.NoError(t, os.CopyFS(folder, os.DirFS(fixturePath(version, "embedded"))))
		store, err := embedded.Open(embedded.Options{Path: folder})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, store.Close()) })
		requireFixture(t, store, options)
	}
}

func requireHBaseFixture(t *testing.T, store table.Store, version int) {
	t.Helper()
	cells, err := os.ReadFile(fixturePath(version, "hbase.cells"))
	require.NoError(t, err)
	loadCells(t, store, string(cells))
	requireFixture(t, store, storage.Options{})
}

// The integration tests load the same cells into HBase itself.
func TestHBaseFixturesOpen(t *testing.T) {
	for version := 1; version <= catalog.FormatVersion; version++ {
		requireHBaseFixture(t, storagetest.SharedStore(t), version)
	}
}
