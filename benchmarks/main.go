// Benchmarks compares promtsd with OpenTSDB, Prometheus and VictoriaMetrics. It
// drives real processes over loopback, through the interfaces that users call,
// and prints a Markdown table followed by the method. It needs Linux, and for
// the HBase suites Java 17 and Maven. Run it on a quiet machine.
//
// It exits with status 1 if a row could not be measured or an answer was wrong.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/promtsd/promtsd/tests/cluster"
)

// suite is a group of rows that share loaded data.
type suite struct {
	name, method string
	run          func(*bench)
}

// suites lists the embedded ones first, so that they run with no HBase about.
func suites() []suite {
	on := func(run func(*bench, backend), start backend) func(*bench) {
		return func(b *bench) { run(b, start) }
	}
	return []suite{
		{"ingest", ingestMethod, ingestSuite},
		{"shapes", shapesMethod, shapesSuite},
		{"guards", guardsMethod, func(b *bench) { guardsSuite(b, b.embeddedWith) }},
		{"ha", haMethod, haSuite},
		{"queries", queriesMethod, queriesSuite},
		{"history", historyMethod, historySuite},
		{"index", indexMethod, on(indexSuite, (*bench).embedded)},
		{"soak", soakMethod, on(soakSuite, (*bench).embedded)},
		{"million", millionMethod, millionSuite},
		{"hbase-ingest", hbaseIngestMethod, hbaseIngestSuite},
		{"hbase-guards", guardsMethod, func(b *bench) { guardsSuite(b, b.ownTablesWith) }},
		{"hbase-first-scrape", firstScrapeMethod, firstScrapeSuite},
		{"hbase-queries", hbaseQueriesMethod, hbaseQueriesSuite},
		{"hbase-index", indexMethod, on(indexSuite, (*bench).ownTables)},
		{"hbase-soak", soakMethod, on(soakSuite, (*bench).ownTables)},
		{"hbase-million", hbaseMillionMethod, hbaseMillionSuite},
		{"hbase-privacy", privacyMethod, privacySuite},
	}
}

// bench is the state of a run.
type bench struct {
	scale      float64
	peers      bool
	profileDir string
	// end is the last full hour, where every workload ends.
	end time.Time

	report  report
	suite   string
	servers []*server
	// hbase is started by the first suite that needs it, and serves the rest too.
	hbase    *cluster.HBase
	hbaseErr error
}

// scaled returns a number of targets at the run's scale.
func (b *bench) scaled(targets int) int { return max(2, int(math.Round(float64(targets)*b.scale))) }

func main() {
	log.SetFlags(log.Ltime)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	b := &bench{end: time.Now().Add(-time.Minute).Truncate(time.Hour)}
	pattern := regexp.MustCompile("")
	flag.TextVar(pattern, "run", pattern, "run the suites whose names match this `regexp`")
	flag.Float64Var(&b.scale, "scale", 1, "multiply the number of hosts and pods")
	flag.BoolVar(&b.peers, "peers", true, "time the peers too")
	flag.StringVar(&b.profileDir, "profile", "", "save promtsd's CPU and heap profiles of each timed phase in this `folder`")
	jsonPath := flag.String("json", "", "write the results to this `file`")
	chartPath := flag.String("svg", "", "draw the comparisons with peers in this `file`")
	flag.Parse()

	var names []string
	for _, s := range suites() {
		names = append(names, s.name)
	}
	if !slices.ContainsFunc(names, pattern.MatchString) || flag.NArg() > 0 {
		return fmt.Errorf("choose suites with -run and a regular expression, from %v", names)
	}
	if !(b.scale > 0) {
		return errors.New("-scale must be above 0")
	}
	cleanUp, err := ownTempDir()
	if err != nil {
		return err
	}
	defer cleanUp()
	// The bodies are most of the heap, and need no room to double.
	debug.SetGCPercent(25)

	b.report = newReport(b.scale)
	for _, s := range suites() {
		if pattern.MatchString(s.name) {
			b.runSuite(s)
		}
	}
	if b.hbase != nil {
		b.hbase.Close()
	}
	fmt.Print(b.report.markdown())
	return errors.Join(save(*jsonPath, b.report.json), save(*chartPath, b.report.chart), b.report.failure())
}

func (b *bench) runSuite(s suite) {
	log.Printf("suite %s", s.name)
	b.suite = s.name
	began := time.Now()
	s.run(b)
	for _, server := range b.servers {
		server.close()
	}
	b.servers = nil
	debug.FreeOSMemory()
	b.report.Suites = append(b.report.Suites, suiteReport{s.name, s.method, time.Since(began).Seconds()})
}

// ownTempDir gathers every server's files in one folder, which goes even if the
// run is interrupted. The servers die with this process.
func ownTempDir() (remove func(), err error) {
	dir, err := os.MkdirTemp("", "promtsd-bench-")
	if err != nil {
		return nil, err
	}
	remove = func() { _ = os.RemoveAll(dir) } // What stays behind is in the temporary folder.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-interrupts
		remove()
		log.Fatal("interrupted")
	}()
	return remove, os.Setenv("TMPDIR", dir)
}

// tempFile writes a new temporary file and returns its path.
func tempFile(parts ...[]byte) (string, error) {
	file, err := os.CreateTemp("", "input-")
	if err != nil {
		return "", err
	}
	defer file.Close()
	for _, part := range parts {
		if _, err := file.Write(part); err != nil {
			return "", err
		}
	}
	// Otherwise the kernel would write it out while a server is timed.
	return file.Name(), file.Sync()
}

func save(path string, render func() ([]byte, error)) error {
	if path == "" {
		return nil
	}
	content, err := render()
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
