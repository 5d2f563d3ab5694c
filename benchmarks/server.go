package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"github.com/promtsd/promtsd/benchmarks/workload"
	"github.com/promtsd/promtsd/tests/cluster"
)

const (
	promtsdName    = "promtsd"
	stockName      = "OpenTSDB"
	prometheusName = "Prometheus"
	victoriaName   = "VictoriaMetrics"

	// patience bounds a request.
	patience = 5 * time.Minute
)

// server is one side of a comparison. Once it has failed, every measurement of
// it yields that error, so a suite goes on with its other rows.
type server struct {
	*cluster.Server
	name string
	err  error

	client *http.Client
	// putAddr takes /api/put, if Addr does not.
	putAddr string
	// otlpPath takes OTLP, if Prometheus's path does not.
	otlpPath string
	// hbase and table are set if the samples go to HBase.
	hbase *cluster.HBase
	table string
	// settle returns once all that was sent is stored. It may stop the server.
	settle func() error
	// count returns how many samples of a metric lie in the workload's range.
	count      func(w workload.Workload, metric string) (int, error)
	importFile func(path string) error
}

// backend starts a promtsd on fresh storage.
type backend func(*bench) *server

// start runs a server until the suite ends, or it is closed.
func (b *bench) start(name string, launch func(*server) (*cluster.Server, error)) *server {
	s := &server{name: name, settle: func() error { return nil }}
	s.client = &http.Client{Timeout: patience, Transport: &http.Transport{DisableCompression: true}}
	s.count = s.countByPromQL
	if name != promtsdName && !b.peers {
		s.err = errSkipped
		return s
	}
	var err error
	s.Server, err = launch(s)
	s.fail(err)
	b.servers = append(b.servers, s)
	return s
}

// fail records the server's first error.
func (s *server) fail(err error) {
	if s.err == nil && err != nil {
		s.err = fmt.Errorf("%s: %w", s.name, err)
	}
}

// try takes a step, unless an earlier one has failed.
func (s *server) try(step func() error) {
	if s.err == nil {
		s.fail(step())
	}
}

func (s *server) figure(value float64) figure { return figure{Name: s.name, Value: value, err: s.err} }

func (s *server) close() {
	if s.Server != nil {
		s.Close()
	}
}

// roomyLimits leaves the guards at work, with room for the largest scale.
const roomyLimits = `{max_series: 50000000, max_series_per_metric: 10000000,
  max_new_uids_per_day: 10000000, max_new_uids_per_metric_per_day: 10000000}`

func (b *bench) embedded() *server { return b.embeddedWith(roomyLimits) }

func (b *bench) embeddedWith(limits string) *server {
	return b.start(promtsdName, func(s *server) (*cluster.Server, error) { return s.launchPromtsd(limits) })
}

func (s *server) launchPromtsd(limits string, flags ...string) (*cluster.Server, error) {
	s.settle = func() error { return s.Terminate() }
	s.importFile = func(path string) error { return s.subcommand("import", path) }
	file, err := tempFile([]byte(limits))
	if err != nil {
		return nil, err
	}
	return cluster.StartPromtsd(append(flags, "--limits.file="+file, "--web.enable-admin-api",
		"--storage.shutdown-timeout=3m", "--query.max-series=0", "--query.max-samples=0")...)
}

// subcommand runs one of promtsd's clients against the server.
func (s *server) subcommand(args ...string) error {
	if printed, err := exec.Command(s.Args[0], append(args, "--url="+s.URL)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %.500s", args[0], err, printed)
	}
	return nil
}

func (b *bench) victoria() *server {
	return b.start(victoriaName, func(s *server) (*cluster.Server, error) {
		port, err := cluster.FreePort()
		if err != nil {
			return nil, err
		}
		s.putAddr = "127.0.0.1:" + strconv.Itoa(port)
		s.otlpPath = "/opentelemetry/v1/metrics"
		s.settle = func() error {
			_, err := s.call(request{path: "/internal/force_flush"}, new(bytes.Buffer))
			return err
		}
		return cluster.StartVictoriaMetrics("-opentsdbHTTPListenAddr="+s.putAddr, "-opentsdbhttpTrimTimestamp=1ms",
			"-retentionPeriod=1y", "-search.latencyOffset=0s", "-search.disableCache",
			"-search.maxUniqueTimeseries=100000000", "-search.maxQueryDuration=5m")
	})
}

func (b *bench) prometheus() *server {
	return b.start(prometheusName, func(*server) (*cluster.Server, error) {
		return cluster.StartPrometheus(cluster.PrometheusOptions{Flags: []string{"--web.enable-remote-write-receiver"}})
	})
}

// call makes a request, and reads the whole reply into the buffer.
func (s *server) call(r request, reply *bytes.Buffer) ([]byte, error) {
	method := http.MethodGet
	if r.body != nil {
		method = http.MethodPost
	}
	call, err := http.NewRequest(method, s.URL+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	for name, value := range r.headers {
		call.Header.Set(name, value)
	}
	response, err := s.client.Do(call)
	if err != nil {
		return nil, err
	}
	return readReply(response, reply)
}

// statusError is an HTTP reply other than 2xx.
type statusError struct {
	status int
	text   string
}

func (e *statusError) Error() string { return fmt.Sprintf("status %d: %.500s", e.status, e.text) }

func readReply(response *http.Response, reply *bytes.Buffer) ([]byte, error) {
	defer response.Body.Close()
	reply.Reset()
	_, err := io.Copy(reply, response.Body)
	if response.StatusCode/100 != 2 {
		err = cmp.Or[error](err, &statusError{response.StatusCode, reply.String()})
	}
	return reply.Bytes(), err
}

// gauge returns one of the server's own metrics that has no labels.
func (s *server) gauge(name string) (value float64) {
	s.try(func() error {
		page, err := s.call(request{path: "/metrics"}, new(bytes.Buffer))
		match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(page)
		if match == nil {
			return cmp.Or(err, fmt.Errorf("/metrics has no %s", name))
		}
		value, err = strconv.ParseFloat(string(match[1]), 64)
		return err
	})
	return value
}
