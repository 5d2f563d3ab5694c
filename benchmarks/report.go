package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

const commonMethod = `Sizes are given at scale 1. Unless a suite says otherwise, the data is 250 hosts of 400 node
exporter series, scraped every 15 s, and goes in time order from 16 senders, 2,000 samples a request. Bodies are built
beforehand, and both sides get the same bytes where the protocol is the same. promtsd syncs before it answers, and is
timed until SIGTERM has flushed it and it has exited. VictoriaMetrics answers before it syncs, and is timed until its
buffers are flushed and searchable. Disk use is every file of the folder after a clean stop. After each load the samples
are counted by query. A query's time is the median of runs that alternate between the sides, after a warm-up, with
result caches off (promtsd remembers which series a selector matches); both answers must have the same numbers of series
and points. The sides of an HBase suite share one warmed HBase, each with fresh Snappy tables. CPU seconds are the
server's + HBase's + the sender's, for one load or one query.`

// report is the outcome of a run.
type report struct {
	Machine string        `json:"machine"`
	Scale   float64       `json:"scale"`
	Method  string        `json:"method"`
	Suites  []suiteReport `json:"suites"`
	Rows    []row         `json:"rows"`
}

type suiteReport struct {
	Name    string  `json:"name"`
	Method  string  `json:"method"`
	Seconds float64 `json:"seconds"`
}

func newReport(scale float64) report {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // Not every processor names itself.
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		model = string(match[1])
	}
	return report{
		Machine: fmt.Sprintf("%d cores of %s, %s", runtime.NumCPU(), model, runtime.Version()),
		Scale:   scale,
		Method:  commonMethod,
	}
}

func (r *report) json() ([]byte, error) { return json.MarshalIndent(r, "", "  ") }

func (r *report) failure() error {
	var failed []string
	for _, row := range r.Rows {
		if row.Error != "" {
			failed = append(failed, fmt.Sprintf("%s: %s: %s", row.Suite, row.Work, oneLine(row.Error)))
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("%d rows failed:\n%s", len(failed), strings.Join(failed, "\n"))
}

func (r *report) markdown() string {
	var text strings.Builder
	text.WriteString("| Suite | Work | Against | promtsd | Other | Unit | Ratio | Must | Goal | Verdict " +
		"| CPU s, promtsd | CPU s, other |\n")
	text.WriteString("|---|---|---|--:|--:|---|--:|--:|--:|---|--:|--:|\n")
	for _, row := range r.Rows {
		fmt.Fprintln(&text, row.markdown())
	}
	fmt.Fprintf(&text, "\nScale %g on %s. %s\n\n", r.Scale, r.Machine, oneLine(r.Method))
	for _, s := range r.Suites {
		fmt.Fprintf(&text, "- **%s** (%.0f s): %s\n", s.Name, s.Seconds, oneLine(s.Method))
	}
	return text.String()
}

func (r row) markdown() string {
	times := func(sign string, ratio float64) string {
		if ratio == 0 {
			return ""
		}
		return sign + number(ratio) + "x"
	}
	sign := "≥ "
	if r.AtMost {
		sign = "≤ "
	}
	return "| " + strings.Join([]string{
		r.Suite, r.Work, r.Theirs.Name, r.Ours.String(), r.Theirs.String(), r.Unit,
		times("", r.Ratio), times(sign, r.Must), times(sign, r.Goal), r.Verdict, r.Ours.CPU.String(), r.Theirs.CPU.String(),
	}, " | ") + " |"
}

func (f figure) String() string {
	if f.err != nil {
		return ""
	}
	return number(f.Value)
}

func (c cpuSeconds) String() string {
	switch {
	case c == cpuSeconds{}:
		return ""
	case c.HBase == 0:
		return number(c.Server) + " + " + number(c.Sender)
	}
	return number(c.Server) + " + " + number(c.HBase) + " + " + number(c.Sender)
}

// number keeps three digits, and never writes an exponent.
func number(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
