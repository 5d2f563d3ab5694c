package cluster

import (
	"cmp"
	"context"
	"fmt"
	"html"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// JVM describes how a Java server runs.
type JVM struct {
	// Benchmark leaves the JVM its full compiler and its default collector.
	// Otherwise it is tuned to start quickly.
	Benchmark bool
	// Heap is the value of -Xmx, such as "4g". The default suits tests.
	Heap string
	// Flags are added to the JVM's.
	Flags []string
}

func (j JVM) command(defaultHeap string, classPath ...string) []string {
	args := []string{"java", "-Xmx" + cmp.Or(j.Heap, defaultHeap), "-XX:-UsePerfData", "-cp", strings.Join(classPath, ":")}
	if !j.Benchmark {
		args = append(args, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	}
	return append(args, j.Flags...)
}

// HBaseOptions describes an HBase. The zero value is one JVM, tuned for tests.
type HBaseOptions struct {
	JVM
	// Version is a release before 2.6, such as "1.4.14", or empty for HBaseVersion.
	// An earlier release always has a JVM for each server, and only GZ for a codec.
	Version string
	// RegionServers, if not 0, gives ZooKeeper, the master and that many region
	// servers a JVM each, so that they can be killed one by one.
	RegionServers int
	// Proxied puts Network between clients and the region servers. It needs Linux.
	Proxied bool
	// SteppedClock lets SetClockOffset move the servers' wall clock. It needs javac.
	SteppedClock bool
	// WitnessedLog lets Syncs tell how writes were made durable. It needs javac.
	WitnessedLog bool
	// HDFS puts the files on an HDFS of one node, which Kill leaves running.
	HDFS bool
	// ZooKeeperPort is chosen freely if 0.
	ZooKeeperPort int
	// Dir, if set, holds the data, and outlives Close.
	Dir string
	// Settings are added to hbase-site.xml.
	Settings map[string]string
}

// HBase is a cluster on the local file system, or on HDFS.
//
// Without HDFS, never resume a region server that was paused past its ZooKeeper
// session of six seconds: kill it. A local file system cannot fence its log,
// so it would acknowledge writes that are then lost.
type HBase struct {
	// Quorum is the address of ZooKeeper.
	Quorum string
	// Dir holds the configuration, the logs and, under root, the tables.
	Dir string
	// Master is the only process of the standalone form.
	Master, ZooKeeper *Process
	RegionServers     []*Process
	// Network is nil unless the cluster is proxied.
	Network *Network

	options     HBaseOptions
	masterPort  int
	serverPorts []int
	hdfs        hdfs
}

// StartHBase runs an HBase and waits until it can create tables.
func StartHBase(options HBaseOptions) (*HBase, error) {
	h, err := LaunchHBase(options)
	if err != nil {
		return nil, err
	}
	if err := h.WaitReady(); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// LaunchHBase runs an HBase without waiting for it to serve.
func LaunchHBase(options HBaseOptions) (_ *HBase, err error) {
	h := &HBase{options: options.forVersion()}
	if options.Dir == "" {
		h.Dir, err = os.MkdirTemp("", "hbase-")
	} else {
		h.Dir, err = filepath.Abs(options.Dir)
	}
	if err != nil {
		return nil, err
	}
	err = h.configure()
	if err == nil {
		err = h.launch()
	}
	if err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (h *HBase) configure() error {
	jarDir, err := hbaseJars(h.options.Version)
	if err != nil {
		return err
	}
	ports := make([]int, 2+max(1, h.options.RegionServers))
	for i := range ports {
		ports[i], err = FreePort()
		if err != nil {
			return err
		}
	}
	zooKeeperPort := cmp.Or(h.options.ZooKeeperPort, ports[0])
	h.Quorum, h.masterPort, h.serverPorts = loopback(zooKeeperPort), ports[1], ports[2:]
	if h.options.Proxied {
		h.Network, err = newNetwork(h.serverPorts)
		if err != nil {
			return err
		}
	}
	if err := h.startHDFS(jarDir); err != nil {
		return err
	}

	conf := filepath.Join(h.Dir, "conf")
	files := map[string]string{"hbase-site.xml": h.site(zooKeeperPort), "log4j.properties": log4j}
	if err := writeFiles(conf, files); err != nil {
		return err
	}
	if err := h.addJava(jarDir, conf); err != nil {
		return err
	}
	process := func(name, heap, class string, args ...string) *Process {
		command := h.options.command(heap, conf, jarDir+"/*")
		for _, pkg := range []string{
			"java.nio", "sun.nio.ch", "java.lang", "java.lang.reflect", "java.util", "java.util.concurrent",
			"jdk.internal.ref", "jdk.internal.misc",
		} {
			command = append(command, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
		}
		command = append(command, "-Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true",
			"-Dzookeeper.admin.enableServer=false", "-Djava.io.tmpdir="+h.Dir)
		if h.options.SteppedClock {
			command = append(command, "SteppedClock")
		}
		command = append(command, "org.apache.hadoop.hbase."+class)
		return newProcess(name, h.Dir, append(command, args...)...)
	}
	h.Master = process("master", "1g", "master.HMaster", "start")
	h.Master.ready = h.serving
	if h.options.RegionServers > 0 {
		h.ZooKeeper = process("zookeeper", "128m", "zookeeper.HQuorumPeer")
		for i, port := range h.serverPorts {
			h.RegionServers = append(h.RegionServers, process(fmt.Sprint("regionserver", i), "512m",
				"regionserver.HRegionServer", fmt.Sprint("-Dhbase.regionserver.port=", port), "start"))
		}
	}
	return nil
}

const log4j = `log4j.rootLogger=WARN,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d %p %c{1}: %m%n
log4j.logger.org.apache.zookeeper=ERROR
`

func (h *HBase) site(zooKeeperPort int) string {
	settings := map[string]string{
		"hbase.cluster.distributed":              strconv.FormatBool(h.options.RegionServers > 0),
		"hbase.rootdir":                          "file://" + filepath.Join(h.Dir, "root"),
		"hbase.tmp.dir":                          filepath.Join(h.Dir, "tmp"),
		"hbase.unsafe.stream.capability.enforce": "false",
		"hbase.wal.provider":                     "filesystem",
		"hbase.io.compress.snappy.codec":         "org.apache.hadoop.hbase.io.compress.xerial.SnappyCodec",
		"hbase.io.compress.zstd.codec":           "org.apache.hadoop.hbase.io.compress.zstd.ZstdCodec",

		// Nothing listens beyond the loopback interface.
		"hbase.zookeeper.quorum":                     "127.0.0.1",
		"hbase.zookeeper.property.clientPortAddress": "127.0.0.1",
		"hbase.zookeeper.property.clientPort":        strconv.Itoa(zooKeeperPort),
		"hbase.master.ipc.address":                   "127.0.0.1",
		"hbase.master.hostname":                      "localhost",
		"hbase.master.port":                          strconv.Itoa(h.masterPort),
		"hbase.master.info.port":                     "-1",
		"hbase.regionserver.ipc.address":             "127.0.0.1",
		"hbase.unsafe.regionserver.hostname":         "localhost",
		"hbase.regionserver.port":                    strconv.Itoa(h.serverPorts[0]),
		"hbase.regionserver.info.port":               "-1",

		// Starts and recoveries take seconds.
		"hbase.master.wait.on.regionservers.interval":   "100",
		"hbase.master.wait.on.regionservers.timeout":    "100",
		"hbase.master.wait.on.regionservers.mintostart": "1",
		"hbase.zookeeper.property.tickTime":             "500",
		"zookeeper.session.timeout":                     "6000",
		"hbase.regionserver.msginterval":                "500",

		// Regions split and move only on request, and can soon split again.
		"hbase.regionserver.region.split.policy":     "org.apache.hadoop.hbase.regionserver.ConstantSizeRegionSplitPolicy",
		"hbase.balancer.period":                      "86400000",
		"hbase.hfile.compaction.discharger.interval": "500",
	}
	if h.options.RegionServers == 0 {
		// One JVM has no failure to detect, and must outlast a starved machine.
		settings["hbase.zookeeper.property.tickTime"] = "3000"
		settings["zookeeper.session.timeout.localHBaseCluster"] = "20000"
	}
	if h.options.Proxied {
		settings["hbase.regionserver.ipc.address"] = behindProxy
	}
	if h.options.WitnessedLog {
		settings["hbase.regionserver.wal.writer.impl"] = "WitnessedLog"
	}
	maps.Copy(settings, h.options.Settings)
	return siteXML(settings)
}

func siteXML(settings map[string]string) string {
	var xml strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&xml, "<property><name>%s</name><value>%s</value></property>\n",
			html.EscapeString(name), html.EscapeString(settings[name]))
	}
	return "<configuration>\n" + xml.String() + "</configuration>\n"
}

func writeFiles(dir string, files map[string]string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Processes returns every JVM of the cluster.
func (h *HBase) Processes() []*Process {
	all := append([]*Process{h.ZooKeeper, h.Master}, h.RegionServers...)
	return slices.DeleteFunc(all, func(p *Process) bool { return p == nil })
}

func (h *HBase) launch() error {
	for _, p := range h.Processes() {
		if !p.Running() {
			if err := p.Launch(); err != nil {
				return err
			}
		}
	}
	return nil
}

// WaitReady waits until the master is at work and knows every region server.
func (h *HBase) WaitReady() error { return h.Master.WaitReady() }

// Revive starts the processes that are not running, and waits as WaitReady does.
func (h *HBase) Revive() error {
	return poll(func(ctx context.Context) error {
		// A server that lost its session exits some time later, so look each time.
		if err := h.launch(); err != nil {
			return finalError{err}
		}
		return h.serving(ctx)
	})
}

// Kill kills every process and keeps the files. Revive starts them again.
func (h *HBase) Kill() {
	for _, p := range h.Processes() {
		p.Kill()
	}
}

// Close kills the cluster and removes its files.
func (h *HBase) Close() {
	h.Kill()
	h.hdfs.kill()
	if h.Network != nil {
		h.Network.close()
	}
	if h.options.Dir == "" {
		_ = os.RemoveAll(h.Dir) // What stays behind is in the temporary folder.
	}
}

// Logs returns the end of each process's log.
func (h *HBase) Logs() string {
	var logs strings.Builder
	for _, p := range h.Processes() {
		fmt.Fprintf(&logs, "--- %s\n%s\n", p.name, tail(p.Logs()))
	}
	return logs.String()
}

// Flags returns the flags that put promtsd on a data table of this cluster.
func (h *HBase) Flags(table string) []string {
	return []string{"--hbase.quorum=" + h.Quorum, "--hbase.table=" + table}
}
