package main

import (
	"time"

	"github.com/promtsd/promtsd/benchmarks/workload"
)

const ingestMethod = `An hour by remote_write, and 20 minutes (10 above scale 5) by /api/put and by OTLP, into the
embedded store. OTLP is uncompressed protobuf with a resource for each host, 5 hosts a request. Metrics named _total are
cumulative sums with a start time, and the rest gauges.`

// textStretch is the workload of OTLP and the text protocols, whose bodies are up to ten times
// the size of remote_write's and must fit in memory.
func (b *bench) textStretch() workload.Workload {
	if b.scale > 5 {
		return b.nodes(10 * time.Minute)
	}
	return b.nodes(20 * time.Minute)
}

func ingestSuite(b *bench) {
	l := remoteWrite(b.nodes(time.Hour))
	ours, theirs := b.ingest(b.embedded(), "remote_write", l), b.ingest(b.victoria(), "", l)
	b.compare("remote_write, embedded", throughput(2, 3), ours.rate, theirs.rate)
	b.compare("Disk a sample", cost("bytes", 1, 0.7), ours.disk, theirs.disk)
	b.compare("Disk a sample, the peer's saved caches left out", cost("bytes", 0, 0), ours.disk, theirs.diskNoCache)
	b.compare("Peak memory, 100,000 series", cost("MB", 1.5, 1), ours.memory, theirs.memory)
	b.within("Peak memory, 100,000 series", 700, ours.memory)

	l = newLoad(b.textStretch(), workload.Put, usualSenders, batchSamples)
	b.compare("/api/put, embedded", throughput(1.5, 2), b.ingest(b.embedded(), "put", l).rate, b.ingest(b.victoria(), "", l).rate)

	l = newLoad(b.textStretch(), workload.OTLP, usualSenders, batchSamples)
	b.compare("OTLP, embedded", throughput(1.5, 0), b.ingest(b.embedded(), "otlp", l).rate, b.ingest(b.victoria(), "", l).rate)
}

const shapesMethod = `remote_write of 20 minutes of 40,000 series, changed in one way a row. Pods have 25 series with
long labels, and churn replaces each every 5 minutes. One sample a request is 5 minutes of 2,000 series, from 16
senders.`

func shapesSuite(b *bench) {
	nodes, pods := b.nodes(20*time.Minute), b.pods(1600, 20*time.Minute, 15*time.Second)
	nodes.Targets, pods.Lifetime = b.scaled(100), 0
	churn, jitter, random, few := pods, nodes, nodes, nodes.First(5*time.Minute)
	churn.Lifetime, jitter.Jitter, random.RandomFloats, few.Targets = 5*time.Minute, true, true, b.scaled(5)
	for _, shape := range []struct {
		name           string
		w              workload.Workload
		senders, batch int
		weigh          bool
	}{
		{"Kubernetes labels", pods, usualSenders, batchSamples, true},
		{"Pod churn", churn, usualSenders, batchSamples, true},
		{"Jittered times", jitter, usualSenders, batchSamples, true},
		{"Random floats", random, usualSenders, batchSamples, true},
		{"One sample a request", few, 16, 1, false},
		{"One sender", nodes, 1, batchSamples, false},
		{"4 senders", nodes, 4, batchSamples, false},
		{"50 senders", nodes, 50, batchSamples, false},
	} {
		l := newLoad(shape.w, workload.RemoteWrite, shape.senders, shape.batch)
		ours, theirs := b.ingest(b.embedded(), shape.name, l), b.ingest(b.victoria(), "", l)
		b.compare(shape.name, throughput(0, 2), ours.rate, theirs.rate)
		if shape.weigh {
			b.compare(shape.name+": disk a sample", cost("bytes", 0, 1), ours.disk, theirs.disk)
		}
	}
}

const (
	hbaseMillionMethod = `10 minutes of 1,000,000 series by remote_write, first scrape included, against the hour of 100,000.`
	millionMethod      = hbaseMillionMethod + ` VictoriaMetrics gets the same load.`
)

func (b *bench) million(span time.Duration) workload.Workload {
	w := b.nodes(span)
	w.Targets *= 10
	return w
}

func millionSuite(b *bench) {
	l := remoteWrite(b.million(10 * time.Minute))
	ours, theirs := b.millionRows((*bench).embedded, l), b.ingest(b.victoria(), "", l)
	b.compare("remote_write, 1,000,000 series, embedded", throughput(0, 2), ours.rate, theirs.rate)
	b.compare("Peak memory, 1,000,000 series", cost("MB", 1.5, 1), ours.memory, theirs.memory)
}

func hbaseMillionSuite(b *bench) {
	b.millionRows((*bench).ownTables, remoteWrite(b.million(10*time.Minute)))
}

func (b *bench) millionRows(start backend, l *load) ingestion {
	usual := b.ingest(start(b), "usual", remoteWrite(b.nodes(time.Hour)))
	large := b.ingest(start(b), "large", l)
	b.compare("remote_write, 1,000,000 series", throughput(0.5, 0), large.rate, usual.rate.named("100,000 series"))
	b.within("Peak memory, 1,000,000 series", 3000, large.memory)
	return large
}

const hbaseIngestMethod = `On its own tables promtsd gets an hour by remote_write, and 20 minutes (10 above scale 5) by
each of OpenTSDB's protocols. The stock TSD, and promtsd on shared tables, get the first 2 million samples of those, in
2 to 20 scrapes. OpenTSDB's protocols have 16 senders, and import one file. The TSD has compaction off, a 20 ms flush
interval and an untimed warm-up that assigns its UIDs. remote_write is compared with its /api/put?sync. Its telnet is
timed until a synced put that follows the last line is stored, and its import, which skips HBase's log, until the
process exits.`

func hbaseIngestSuite(b *bench) {
	long := b.textStretch()
	short := long.First(long.Interval * time.Duration(min(max(2_000_000/long.Series(), 2), 20)))
	for _, format := range []workload.Format{workload.Put, workload.Telnet, workload.Import} {
		name, head := string(format), newLoad(short, format, stockSenders, batchSamples)
		theirs := b.ingest(b.stock().warm(b.stockWarmUp(), format), "", head).rate
		if format == workload.Put {
			ours := b.ingest(b.ownTables(), "remote_write", remoteWrite(b.nodes(time.Hour)))
			b.compare("remote_write, HBase", throughput(15, 20), ours.rate, theirs)
			b.within("Peak memory, 100,000 series, HBase", 700, ours.memory)
		}
		own := b.ingest(b.ownTables(), name+" own", newLoad(long, format, stockSenders, batchSamples))
		b.compare(name+", own tables", throughput(7, 10), own.rate, theirs)
		shared := b.ingest(b.sharedTables(b.newStockTables), name+" shared", head)
		b.compare(name+", shared tables", throughput(1, 0), shared.rate, theirs)
	}
}

const firstScrapeMethod = `One scrape of 2,500 hosts, which brings about 2,800 new names, and one of 40,000 pods, which
brings about 81,000: remote_write and its flush, against /api/put?sync. Each side starts with none of the names, on new
tables. The TSD is warmed on the other fleet's names, and HBase by an untimed load of the same fleet.`

func firstScrapeSuite(b *bench) {
	hosts, pods := b.million(15*time.Second), b.pods(40_000, 15*time.Second, 15*time.Second)
	for _, fleet := range []struct {
		name      string
		w, warmUp workload.Workload
	}{{"hosts", hosts, b.pods(400, 15*time.Minute, 15*time.Second)}, {"pods", pods, b.stockWarmUp()}} {
		// Whoever came first would pay for compiling HBase's code for so many rows.
		b.ingest(b.ownTables(), "warm-up", remoteWrite(fleet.w))
		ours := b.ingest(b.ownTables(), fleet.name, remoteWrite(fleet.w))
		theirs := b.ingest(b.stock().warm(fleet.warmUp, workload.Put), "",
			newLoad(fleet.w, workload.Put, stockSenders, batchSamples))
		b.compare("First scrape of 1,000,000 series of "+fleet.name, throughput(2, 10), ours.rate, theirs.rate)
		b.compare("The same for "+fleet.name+", until acknowledged", throughput(3, 0), ours.answered, theirs.answered)
	}
}
