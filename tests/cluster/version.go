package cluster

import "maps"

// HBaseVersion is the release that tests/cluster/hbase/pom.xml names.
const HBaseVersion = "2.6.4"

func isEarlier(version string) bool { return version != "" && version != HBaseVersion }

// hbaseJars returns the folder of a release's jars.
func hbaseJars(version string) (string, error) {
	if !isEarlier(version) {
		return jars("hbase")
	}
	return jarsWith("hbase-"+version, "hbase-old", "-Dhbase.version="+version)
}

// forVersion returns the options with what their release needs.
func (o HBaseOptions) forVersion() HBaseOptions {
	if !isEarlier(o.Version) {
		return o
	}
	// The ZooKeeper inside an earlier master listens on every interface, whatever it is told.
	o.RegionServers = max(o.RegionServers, 1)
	settings := map[string]string{"hbase.regionserver.hostname": "localhost"}
	maps.Copy(settings, o.Settings)
	o.Settings = settings
	return o
}
