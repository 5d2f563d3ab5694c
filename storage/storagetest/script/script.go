// Package script runs tests that are written as text, in the format of
// github.com/cockroachdb/datadriven: a command, its input, "----" and the output
// that is wanted.
//
//	write
//	cpu{host="a"} 0s=1 15s=2.5
//	----
//
//	select from=10s
//	cpu
//	----
//	cpu{host="a"} 15s=2.5
//
// Times are durations since Origin. The write command is built in, and each test
// adds the commands that read. Run a test with -rewrite to fill in its outputs.
package script

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
)

// Origin is time 0 of a script, in Unix milliseconds: the start of 14 November 2023 in UTC.
const Origin int64 = 1_699_920_000_000

// Step is one command of a script, and the database that it is for.
type Step struct {
	*datadriven.TestData
	T  *testing.T
	DB *storage.DB
}

// Command returns the lines of a step's output. An error is shown in their place.
type Command func(Step) ([]string, error)

// setup is one state of a database. No answer may depend on it.
type setup struct {
	name     string
	newStore func(testing.TB) table.Store
	// shared tables are searched by scanning, and our own through the index.
	shared bool
}

// Run runs each script in a folder on a new database of every kind, once with all
// samples in the head and once with each write flushed.
func Run(t *testing.T, folder string, commands map[string]Command) {
	embedded := func(t testing.TB) table.Store { return storagetest.Store(t) }
	setups := []setup{
		{name: "packed-index", newStore: embedded},
		{name: "stock-index", newStore: storagetest.SharedStore},
		{name: "stock-scan", newStore: storagetest.SharedStore, shared: true},
	}
	datadriven.Walk(t, folder, func(t *testing.T, path string) {
		for _, s := range setups {
			t.Run(s.name+"/unflushed", func(t *testing.T) { runScript(t, path, s.open(t), false, commands) })
			t.Run(s.name+"/flushed", func(t *testing.T) { runScript(t, path, s.open(t), true, commands) })
		}
	})
}

func (s setup) open(t *testing.T) *storage.DB {
	const never = 100 * 365 * 24 * time.Hour
	db := storagetest.OpenOn(t, s.newStore(t), storage.Options{FlushInterval: never})
	if s.shared {
		require.NoError(t, db.Ownership().UndoTakeOver(t.Context()))
	}
	require.Equal(t, s.shared, db.Status().Shared)
	return db
}

func runScript(t *testing.T, path string, db *storage.DB, flush bool, commands map[string]Command) {
	datadriven.RunTest(t, path, func(t *testing.T, data *datadriven.TestData) string {
		step := Step{TestData: data, T: t, DB: db}
		if data.Cmd == "write" {
			step.write()
			if flush {
				require.NoError(t, db.Flush(t.Context()))
			}
			return ""
		}
		require.Contains(t, commands, data.Cmd, data.Pos)
		lines, err := commands[data.Cmd](step)
		if err != nil {
			return "error: " + err.Error()
		}
		return strings.Join(lines, "\n")
	})
}

// write appends the input's lines, each a series and its samples.
func (s Step) write() {
	for line := range strings.Lines(s.Input) {
		end := strings.LastIndexByte(line, '}') + 1
		if end == 0 {
			end = strings.IndexByte(line, ' ')
		}
		require.Positive(s.T, end, "%s: %q has no samples", s.Pos, line)
		series, err := newParser().ParseMetric(line[:end])
		require.NoError(s.T, err, s.Pos)
		var points []format.Point
		for sample := range strings.FieldsSeq(line[end:]) {
			points = append(points, s.parseSample(sample))
		}
		storagetest.Write(s.T, s.DB, series, points...)
	}
}

// parseSample reads "time=value". A value is a float as Prometheus sends it, "stale",
// or an integer as OpenTSDB's collectors send it, such as 42i.
func (s Step) parseSample(text string) format.Point {
	timeText, valueText, _ := strings.Cut(text, "=")
	at := Origin + s.parseDuration(timeText)
	if valueText == "stale" {
		return format.Point{T: at, Bits: value.StaleNaN}
	}
	if digits, isInteger := strings.CutSuffix(valueText, "i"); isInteger {
		n, err := strconv.ParseInt(digits, 10, 64)
		require.NoError(s.T, err, s.Pos)
		return format.Point{T: at, Bits: uint64(n), Kind: format.Integer, Origin: format.Seconds}
	}
	v, err := strconv.ParseFloat(valueText, 64)
	require.NoError(s.T, err, s.Pos)
	return format.FloatPoint(at, v)
}

func (s Step) parseDuration(text string) int64 {
	d, err := model.ParseDurationAllowNegative(text)
	require.NoError(s.T, err, s.Pos)
	return time.Duration(d).Milliseconds()
}

// Duration returns an argument that the step must have, in milliseconds.
func (s Step) Duration(name string) int64 {
	var text string
	s.ScanArgs(s.T, name, &text)
	return s.parseDuration(text)
}

// Range returns the arguments from and to, inclusive, in Unix milliseconds. They default to all of time.
func (s Step) Range() (start, end int64) {
	end = format.MaxTime
	if s.HasArg("from") {
		start = Origin + s.Duration("from")
	}
	if s.HasArg("to") {
		end = Origin + s.Duration("to")
	}
	return start, end
}

// Matchers returns the input as a selector. No input selects everything.
func (s Step) Matchers() []*labels.Matcher {
	if s.Input == "" {
		return nil
	}
	matchers, err := newParser().ParseMetricSelector(s.Input)
	require.NoError(s.T, err, s.Pos)
	return matchers
}

func newParser() parser.Parser {
	return parser.NewParser(parser.Options{EnableUnquotedUTF8Names: true})
}

// Line spells a series and its samples as the write command takes them.
func Line(series labels.Labels, points []format.Point) string {
	name := series.Get(model.MetricNameLabel)
	others := labels.NewBuilder(series).Del(model.MetricNameLabel).Labels()
	if name == "" || !others.IsEmpty() {
		name += others.String()
	}
	words := []string{name}
	for _, p := range points {
		words = append(words, formatTime(p.T)+"="+formatValue(p))
	}
	return strings.Join(words, " ")
}

func formatTime(t int64) string {
	return model.Duration(time.Duration(t-Origin) * time.Millisecond).String()
}

func formatValue(p format.Point) string {
	switch {
	case p.Kind == format.Integer:
		return fmt.Sprintf("%di", int64(p.Bits))
	case p.Bits == value.StaleNaN:
		return "stale"
	}
	return strconv.FormatFloat(p.Float(), 'g', -1, 64)
}
