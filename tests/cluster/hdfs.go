package cluster

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// hdfs is a name node and one data node, from the jars that HBase brings.
type hdfs struct{ nameNode, dataNode *Process }

// The data node logs its first report at the level INFO, and is ready from then on.
const (
	hdfsLog4j     = log4j + "log4j.logger.org.apache.hadoop.hdfs.server.datanode.DataNode=INFO\n"
	dataNodeReady = "Successfully sent block report"
)

// startHDFS runs an HDFS if the options ask for one, and moves HBase's files onto it.
func (h *HBase) startHDFS(jarDir string) error {
	if !h.options.HDFS {
		return nil
	}
	if h.options.Dir != "" || h.options.WitnessedLog {
		return errors.New("the option HDFS goes with neither Dir nor WitnessedLog")
	}
	dir := filepath.Join(h.Dir, "hdfs")
	url, err := configureHDFS(dir)
	if err != nil {
		return err
	}
	settings := map[string]string{
		"hbase.rootdir":                          url + "/hbase",
		"dfs.replication":                        "1",
		"hbase.wal.provider":                     "asyncfs",
		"hbase.unsafe.stream.capability.enforce": "true",
		// A dead server's log is taken over within a second or two.
		"hbase.lease.recovery.first.pause": "1500",
	}
	maps.Copy(settings, h.options.Settings)
	h.options.Settings = settings
	return h.hdfs.start(dir, jarDir)
}

// configureHDFS writes the settings into a folder, and returns the file system's URL.
func configureHDFS(dir string) (string, error) {
	settings := map[string]string{
		"hadoop.tmp.dir":                  filepath.Join(dir, "data"),
		"dfs.replication":                 "1",
		"dfs.datanode.hostname":           "localhost",
		"dfs.namenode.safemode.extension": "0",
		"dfs.heartbeat.interval":          "1",
	}
	addresses := []string{
		"fs.defaultFS", "dfs.namenode.http-address",
		"dfs.datanode.address", "dfs.datanode.ipc.address", "dfs.datanode.http.address",
	}
	for _, name := range addresses {
		port, err := FreePort()
		if err != nil {
			return "", err
		}
		settings[name] = loopback(port)
	}
	url := "hdfs://" + settings["fs.defaultFS"]
	settings["fs.defaultFS"] = url
	// The nodes refuse to start without folders for their web pages.
	for _, name := range []string{"hdfs", "datanode", "static"} {
		if err := os.MkdirAll(filepath.Join(dir, "webapps", name), 0o755); err != nil {
			return "", err
		}
	}
	site := siteXML(settings)
	files := map[string]string{"core-site.xml": site, "hdfs-site.xml": site, "log4j.properties": hdfsLog4j}
	return url, writeFiles(dir, files)
}

func (fs *hdfs) start(dir, jarDir string) error {
	command := func(class string) []string {
		java := JVM{}.command("256m", dir, jarDir+"/*")
		return append(java, "-Djava.io.tmpdir="+dir, "org.apache.hadoop.hdfs.server."+class)
	}
	format := append(command("namenode.NameNode"), "-format", "-nonInteractive")
	if _, err := output(exec.Command(format[0], format[1:]...)); err != nil {
		return err
	}
	fs.nameNode = newProcess("namenode", dir, command("namenode.NameNode")...)
	fs.dataNode = newProcess("datanode", dir, command("datanode.DataNode")...)
	fs.dataNode.ready = fs.serving
	if err := fs.nameNode.Launch(); err != nil {
		return err
	}
	return fs.dataNode.Restart()
}

func (fs *hdfs) serving(context.Context) error {
	if !fs.nameNode.Running() {
		return finalError{errors.New("the name node has exited:\n" + tail(fs.nameNode.Logs()))}
	}
	if !strings.Contains(fs.dataNode.Logs(), dataNodeReady) {
		return errors.New("the data node has not reported to the name node")
	}
	return nil
}

func (fs *hdfs) kill() {
	if fs.nameNode != nil {
		fs.dataNode.Kill()
		fs.nameNode.Kill()
	}
}
