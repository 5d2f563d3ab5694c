package cluster

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
)

type program interface {
	Close()
	Logs() string
}

// forTest fails the test if a program did not start. Otherwise it closes the
// program with the test, and shows its log if the test failed.
func forTest(t testing.TB, p program, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(tail(p.Logs()))
		}
		p.Close()
	})
}

// RunHBase is StartHBase for a test that needs a cluster to itself.
func RunHBase(t testing.TB, options HBaseOptions) *HBase {
	t.Helper()
	h, err := StartHBase(options)
	forTest(t, h, err)
	return h
}

// RunTSD is StartTSD for a test.
func (s Stock) RunTSD(t testing.TB) *Server {
	t.Helper()
	server, err := s.StartTSD()
	forTest(t, server, err)
	return server
}

// RunPromtsd is StartPromtsd for a test.
func RunPromtsd(t testing.TB, flags ...string) *Server {
	t.Helper()
	server, err := StartPromtsd(flags...)
	forTest(t, server, err)
	return server
}

// RunPrometheus is StartPrometheus for a test.
func RunPrometheus(t testing.TB, options PrometheusOptions) *Server {
	t.Helper()
	server, err := StartPrometheus(options)
	forTest(t, server, err)
	return server
}

// RunVictoriaMetrics is StartVictoriaMetrics for a test.
func RunVictoriaMetrics(t testing.TB, flags ...string) *Server {
	t.Helper()
	server, err := StartVictoriaMetrics(flags...)
	forTest(t, server, err)
	return server
}

// RunNodeExporter is StartNodeExporter for a test.
func RunNodeExporter(t testing.TB, flags ...string) *Server {
	t.Helper()
	server, err := StartNodeExporter(flags...)
	forTest(t, server, err)
	return server
}

// SharedHBase is one HBase for all the tests of a package, started by the first
// that asks. Tests keep apart through TableName.
//
//	var hbase cluster.SharedHBase
//
//	func TestMain(m *testing.M) { os.Exit(hbase.Run(m)) }
type SharedHBase struct {
	Options HBaseOptions

	once  sync.Once
	hbase *HBase
	err   error
}

// Run runs the tests, closes the cluster and returns the exit code.
func (s *SharedHBase) Run(m *testing.M) int {
	code := m.Run()
	if s.hbase != nil {
		s.hbase.Close()
	}
	return code
}

// Get returns the cluster.
func (s *SharedHBase) Get(t testing.TB) *HBase {
	t.Helper()
	s.once.Do(func() { s.hbase, s.err = StartHBase(s.Options) })
	if s.err != nil {
		t.Fatal(s.err)
	}
	return s.hbase
}

// Stock creates stock's tables under a new name, and returns an installation
// on them with the given keys of opentsdb.conf.
func (s *SharedHBase) Stock(t testing.TB, config map[string]string) Stock {
	t.Helper()
	stock := Stock{HBase: s.Get(t), Table: TableName(), Config: config}
	if err := stock.HBase.CreateStockTables(stock.Table); err != nil {
		t.Fatal(err)
	}
	return stock
}

// TableName returns a name that no table has yet.
func TableName() string { return fmt.Sprintf("tsdb_%012x", rand.Uint64()>>16) }
