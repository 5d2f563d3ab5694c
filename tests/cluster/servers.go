package cluster

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Server is a program that serves HTTP.
type Server struct {
	*Process
	// Addr is its host and port, and URL is "http://" + Addr.
	Addr, URL string
	// Dir is its working directory, and DataDir the folder of its samples.
	Dir, DataDir string

	port int
}

// startServer runs the command line that prepare returns, and waits for a 200
// at readyPath.
func startServer(name, readyPath string, prepare func(*Server) ([]string, error)) (*Server, error) {
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", name+"-")
	if err != nil {
		return nil, err
	}
	s := &Server{Process: newProcess(name, dir), Addr: loopback(port), Dir: dir, DataDir: filepath.Join(dir, "data"), port: port}
	s.URL = "http://" + s.Addr
	s.ready = answersOK(s.URL + readyPath)
	s.Args, err = prepare(s)
	if err == nil {
		err = s.Restart()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close kills the program and removes its files.
func (s *Server) Close() {
	s.Kill()
	_ = os.RemoveAll(s.Dir) // What stays behind is in the temporary folder.
}

// StartPromtsd runs `promtsd serve` with the flags. Unless they choose a store,
// as HBase.Flags and a site's opentsdb.conf do, it gets an embedded one in DataDir.
// With a web configuration, which may ask for TLS, ready means that its port is open.
func StartPromtsd(flags ...string) (*Server, error) {
	given := func(name string) bool {
		return slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, name) })
	}
	return startServer("promtsd", "/-/ready", func(s *Server) ([]string, error) {
		binary, err := PromtsdBinary()
		args := []string{binary, "serve", "--listen=" + s.Addr}
		if !given("--storage.path") && !given("--hbase.quorum") && !given("--opentsdb.config") {
			args = append(args, "--storage.path="+s.DataDir)
		}
		if given("--web.config.file") {
			s.ready = func(ctx context.Context) error {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
				if err != nil {
					return err
				}
				return conn.Close()
			}
		}
		return append(args, flags...), err
	})
}

// PrometheusOptions describes a Prometheus.
type PrometheusOptions struct {
	// Config is the text of prometheus.yml.
	Config string
	// Flags are added to its command line.
	Flags []string
	// Debian chooses Debian's Prometheus 2.42 in place of the pinned release.
	Debian bool
}

// StartPrometheus runs a Prometheus.
func StartPrometheus(options PrometheusOptions) (*Server, error) {
	return startServer("prometheus", "/-/ready", func(s *Server) ([]string, error) {
		config := filepath.Join(s.Dir, "prometheus.yml")
		if err := os.WriteFile(config, []byte(options.Config), 0o600); err != nil {
			return nil, err
		}
		find := PrometheusBinary
		if options.Debian {
			find = func() (string, error) { return debianBinary("prometheus") }
		}
		binary, err := find()
		args := []string{binary, "--config.file=" + config, "--web.listen-address=" + s.Addr, "--storage.tsdb.path=" + s.DataDir}
		return append(args, options.Flags...), err
	})
}

// StartVictoriaMetrics runs a single-node VictoriaMetrics with the flags.
func StartVictoriaMetrics(flags ...string) (*Server, error) {
	return startServer("victoria-metrics", "/health", func(s *Server) ([]string, error) {
		binary, err := VictoriaMetricsBinary()
		return append([]string{binary, "-httpListenAddr=" + s.Addr, "-storageDataPath=" + s.DataDir}, flags...), err
	})
}

// StartNodeExporter runs Debian's node exporter with the flags.
func StartNodeExporter(flags ...string) (*Server, error) {
	return startServer("node-exporter", "/", func(s *Server) ([]string, error) {
		binary, err := debianBinary("prometheus-node-exporter")
		return append([]string{binary, "--web.listen-address=" + s.Addr}, flags...), err
	})
}
