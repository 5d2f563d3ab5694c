package cluster

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Stock is an installation of OpenTSDB 2.4.1: it runs TSDs and the command-line
// tools on one set of tables, which must exist.
type Stock struct {
	JVM
	HBase *HBase
	// Table is the data table. The UID table takes its name plus "-uid".
	Table string
	// Config holds further keys of opentsdb.conf, such as
	// "tsd.storage.enable_compaction".
	Config map[string]string
}

// ConfigText returns the installation's opentsdb.conf.
func (s Stock) ConfigText() string {
	config := map[string]string{
		"tsd.network.bind":                "127.0.0.1",
		"tsd.storage.hbase.zk_quorum":     s.HBase.Quorum,
		"tsd.storage.hbase.data_table":    s.Table,
		"tsd.storage.hbase.uid_table":     s.Table + "-uid",
		"tsd.core.auto_create_metrics":    "true",
		"tsd.http.request.enable_chunked": "true",
		"tsd.http.request.max_chunk":      "33554432",
	}
	maps.Copy(config, s.Config)
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(config)) {
		fmt.Fprintf(&text, "%s = %s\n", key, config[key])
	}
	return text.String()
}

// The tools print their reports through the log, at level INFO.
const logback = `<configuration>
<appender name="console" class="ch.qos.logback.core.ConsoleAppender">
<encoder><pattern>%level %logger{0}: %msg%n</pattern></encoder>
</appender>
<logger name="net.opentsdb.tools.Fsck" level="INFO"/>
<logger name="net.opentsdb.tools.UidManager" level="INFO"/>
<logger name="net.opentsdb.tools.TextImporter" level="INFO"/>
<root level="WARN"><appender-ref ref="console"/></root>
</configuration>
`

// commandLine writes the configuration to dir and returns the command that
// runs a class of net.opentsdb.tools.
func (s Stock) commandLine(dir, class string, args ...string) ([]string, error) {
	jarDir, err := jars("opentsdb")
	if err != nil {
		return nil, err
	}
	if err := writeFiles(dir, map[string]string{"opentsdb.conf": s.ConfigText(), "logback.xml": logback}); err != nil {
		return nil, err
	}
	start := []string{"-Dfile.encoding=UTF-8", "net.opentsdb.tools." + class, "--config=" + filepath.Join(dir, "opentsdb.conf")}
	return slices.Concat(s.command("1g", dir, jarDir+"/*"), start, args), nil
}

// StartTSD runs a TSD. It can hang a request for ever, so give each a timeout.
func (s Stock) StartTSD() (*Server, error) {
	return startServer("tsd", "/api/version", func(server *Server) ([]string, error) {
		if err := os.Mkdir(server.DataDir, 0o755); err != nil {
			return nil, err
		}
		return s.commandLine(server.Dir, "TSDMain", "--port="+strconv.Itoa(server.port),
			"--staticroot="+server.DataDir, "--cachedir="+server.DataDir)
	})
}

// Tool runs a class of net.opentsdb.tools, such as UidManager, TextImporter or
// DumpSeries, and returns what it printed. An exit status other than 0 is an
// error too.
func (s Stock) Tool(class string, args ...string) (string, error) {
	dir, err := os.MkdirTemp("", "opentsdb-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	command, err := s.commandLine(dir, class, args...)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*patience)
	defer cancel()
	return output(exec.CommandContext(ctx, command[0], command[1:]...))
}

// FsckReport is the outcome of stock's fsck.
type FsckReport struct {
	// Datapoints is the number of valid points. Check it: fsck can stop early
	// and still report no error.
	Datapoints int
	Errors     int
	// Counts holds every line of the summary, such as "Duplicate Datapoints".
	Counts map[string]int
	Output string
}

// Fsck checks the whole data table. Faults in the data are in the report. On a
// table that has split, stock stops at the end of the first region: use FsckMetrics.
func (s Stock) Fsck(args ...string) (FsckReport, error) {
	return s.fsck(append([]string{"--full-scan"}, args...))
}

// FsckMetrics checks the rows of some metrics, from the year 2001 to 2096.
func (s Stock) FsckMetrics(metrics ...string) (FsckReport, error) {
	args := []string{"1000000000", "4000000000"}
	for _, metric := range metrics {
		args = append(args, "sum", metric)
	}
	return s.fsck(args)
}

func (s Stock) fsck(args []string) (FsckReport, error) {
	// Several threads count rows more than once when there are few metrics.
	printed, err := s.Tool("Fsck", append([]string{"--threads=1"}, args...)...)
	report := FsckReport{Counts: map[string]int{}, Output: printed}
	for _, line := range regexp.MustCompile(`(?m)^INFO Fsck: ([A-Za-z ]+): (\d+)$`).FindAllStringSubmatch(printed, -1) {
		report.Counts[line[1]], _ = strconv.Atoi(line[2]) // The pattern admits only digits.
	}
	var summed bool
	report.Errors, summed = report.Counts["Total Errors"]
	if !summed {
		return report, fmt.Errorf("fsck printed no summary (%w):\n%s", err, tail(printed))
	}
	report.Datapoints = report.Counts["Valid Datapoints"]
	return report, nil
}

// UIDFsck checks the UID table, and returns an error if stock finds one.
func (s Stock) UIDFsck() error {
	printed, err := s.Tool("UidManager", "--verbose", "fsck")
	if err == nil && !strings.Contains(printed, "No errors found") {
		return fmt.Errorf("uid fsck:\n%s", tail(printed))
	}
	return err
}
