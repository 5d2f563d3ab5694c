package main

import (
	"bytes"
	"fmt"
	"log"
	"time"

	"github.com/promtsd/promtsd/benchmarks/workload"
	"github.com/promtsd/promtsd/tests/cluster"
)

// stockSenders keeps a TSD busy while each sender waits for its sync.
const stockSenders = 16

// useHBase gives a server the shared HBase, and a table name of its own.
func (b *bench) useHBase(s *server) error {
	if b.hbase == nil && b.hbaseErr == nil {
		log.Print("starting and warming HBase")
		b.hbase, b.hbaseErr = cluster.StartHBase(hbaseOptions())
		if b.hbaseErr == nil {
			b.hbaseErr = b.warmHBase()
		}
	}
	s.hbase, s.table = b.hbase, cluster.TableName()
	return b.hbaseErr
}

func hbaseOptions() cluster.HBaseOptions {
	return cluster.HBaseOptions{
		JVM: cluster.JVM{Benchmark: true, Heap: "6g"},
		Settings: map[string]string{
			// This codec needs a native library. Without Zstandard, promtsd's
			// tables get Snappy, as stock's do.
			"hbase.io.compress.zstd.codec":        "org.apache.hadoop.io.compress.ZStandardCodec",
			"hbase.client.scanner.timeout.period": fmt.Sprint(scannerLease.Milliseconds()),
			// At the default of 2 MiB a chunk is half of a G1 region, and takes a whole one.
			"hbase.hregion.memstore.mslab.chunksize": "2096128",
			"hbase.server.thread.wakefrequency":      "1000",
		},
	}
}

func (b *bench) warmHBase() error {
	w := b.nodes(20 * time.Minute)
	w.Targets = min(w.Targets, 250)
	s := b.ownTables()
	defer s.close()
	s.fill(remoteWrite(w))
	s.try(func() error {
		family, err := s.hbase.Family(s.table, "t")
		if err == nil && family["COMPRESSION"] != "SNAPPY" {
			return fmt.Errorf("its table is compressed with %q, and stock's with SNAPPY", family["COMPRESSION"])
		}
		return err
	})
	return s.err
}

// installation describes a site's OpenTSDB on the server's table.
func (s *server) installation() cluster.Stock {
	return cluster.Stock{JVM: cluster.JVM{Benchmark: true, Heap: "5g"}, HBase: s.hbase, Table: s.table, Config: map[string]string{
		"tsd.storage.enable_compaction": "false",
		// By default a sync waits up to a second for its batch to fill.
		"tsd.storage.flush_interval":      "20",
		"tsd.core.tag.allow_specialchars": ":@",
		"tsd.storage.max_tags":            "16",
	}}
}

// newStockTables gives a server empty tables, as OpenTSDB's script makes them.
func (b *bench) newStockTables(s *server) error {
	if err := b.useHBase(s); err != nil {
		return err
	}
	return s.hbase.CreateStockTables(s.table)
}

// ownTables starts a promtsd that creates its tables.
func (b *bench) ownTables() *server { return b.ownTablesWith(roomyLimits) }

func (b *bench) ownTablesWith(limits string) *server {
	return b.start(promtsdName, func(s *server) (*cluster.Server, error) {
		if err := b.useHBase(s); err != nil {
			return nil, err
		}
		return s.launchPromtsd(limits, s.hbase.Flags(s.table)...)
	})
}

// sharedTables starts a promtsd on the stock tables that find gives it.
func (b *bench) sharedTables(find func(*server) error) *server {
	s := b.start(promtsdName, func(s *server) (*cluster.Server, error) {
		if err := find(s); err != nil {
			return nil, err
		}
		config, err := tempFile([]byte(s.installation().ConfigText()))
		if err != nil {
			return nil, err
		}
		return s.launchPromtsd(roomyLimits, "--opentsdb.config="+config)
	})
	s.expectShared(1)
	return s
}

func (s *server) expectShared(want float64) {
	if got := s.gauge("promtsd_tables_shared"); got != want {
		s.fail(fmt.Errorf("promtsd_tables_shared is %g, not %g", got, want))
	}
}

// stock starts a TSD on fresh tables, with compaction off.
func (b *bench) stock() *server { return b.start(stockName, b.launchStock) }

func (b *bench) launchStock(s *server) (*cluster.Server, error) {
	if err := b.newStockTables(s); err != nil {
		return nil, err
	}
	s.count = s.countByOpenTSDB
	s.importFile = func(path string) error {
		_, err := s.installation().Tool("TextImporter", path)
		return err
	}
	return s.installation().StartTSD()
}

// stockWarmUp has the names of up to 250 hosts.
func (b *bench) stockWarmUp() workload.Workload {
	w := b.nodes(90 * time.Second)
	w.Targets = min(w.Targets, 250)
	return w
}

// warm has a TSD compile its write path, and assign a workload's UIDs, on the
// samples of the day before.
func (s *server) warm(w workload.Workload, format workload.Format) *server {
	w.End = w.End.Add(-day)
	if format == workload.Import { // The importer is a new JVM each time.
		w.Span = w.Interval
	}
	if format == workload.Telnet {
		s.settle = s.awaitEarlierWrites
	}
	s.try(func() error { return newLoad(w, format, stockSenders, batchSamples).deliver(s) })
	s.try(s.settle)
	return s
}

// awaitEarlierWrites relies on a TSD queueing its writes to a region in order.
func (s *server) awaitEarlierWrites() error {
	marker := fmt.Appendf(nil, `{"metric":"marker","timestamp":%d,"value":1,"tags":{"job":"node"}}`, time.Now().UnixMilli())
	_, err := s.call(request{path: putPath, body: marker}, new(bytes.Buffer))
	return err
}
