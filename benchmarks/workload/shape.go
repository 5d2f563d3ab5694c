package workload

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
)

// Shape is the series that one target exposes.
type Shape struct {
	series []template
	// target returns the labels that all of a target's series share.
	target func(number int, identity uint64) labels.Labels
}

type template struct {
	labels    labels.Labels
	behaviour behaviour
}

func (t template) metric() string { return t.labels.Get(model.MetricNameLabel) }

// Metrics returns the metric names, sorted.
func (s Shape) Metrics() (names []string) {
	for _, t := range s.series {
		names = append(names, t.metric())
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Only keeps the series that match every matcher.
func (s Shape) Only(matchers ...*labels.Matcher) Shape {
	s.series = slices.DeleteFunc(slices.Clone(s.series), func(t template) bool {
		return !labels.Selector(matchers).Matches(t.labels)
	})
	return s
}

// add adds a series for each of the names, put into the pattern, and each
// combination of the dimensions. A dimension lists sets of "key=value,key=value".
func (s *Shape) add(b behaviour, pattern, names string, dimensions ...[]string) {
	var sets []string
	for name := range strings.FieldsSeq(names) {
		sets = append(sets, model.MetricNameLabel+"="+fmt.Sprintf(pattern, name))
	}
	for _, dimension := range dimensions {
		var wider []string
		for _, set := range sets {
			for _, more := range dimension {
				wider = append(wider, set+","+more)
			}
		}
		sets = wider
	}
	for _, set := range sets {
		pairs := strings.FieldsFunc(set, func(r rune) bool { return r == ',' || r == '=' })
		s.series = append(s.series, template{labels.FromStrings(pairs...), b})
	}
}

// each returns the dimension of one label.
func each(key, values string) (dimension []string) {
	for value := range strings.FieldsSeq(values) {
		dimension = append(dimension, key+"="+value)
	}
	return dimension
}

// Instance returns the instance label of a host of Node.
func Instance(host int) string { return fmt.Sprintf("host-%05d.example.net:9100", host) }

// Node returns 400 of the node exporter's series, 40 of them in
// node_cpu_seconds_total. A stock TSD takes them if it allows the colon.
func Node() Shape {
	s := Shape{target: func(host int, _ uint64) labels.Labels {
		return labels.FromStrings("instance", Instance(host), "job", "node")
	}}
	cpus, disks, links := each("cpu", "0 1 2 3 4"), each("device", "nvme0n1 nvme1n1"), each("device", "eth0 eth1 lo")
	mounts := []string{
		"device=/dev/nvme0n1p2,fstype=ext4,mountpoint=/",
		"device=/dev/nvme1n1,fstype=xfs,mountpoint=/var/lib/data",
		"device=tmpfs,fstype=tmpfs,mountpoint=/run",
	}
	collectors := each("collector", `arp bcache bonding btrfs conntrack cpu cpufreq diskstats dmi edac entropy
		filefd filesystem hwmon ipvs loadavg mdadm meminfo netclass netdev netstat nfs nvme os pressure rapl
		schedstat sockstat softnet stat textfile time timex uname vmstat xfs`)

	s.add(ticks(), "node_cpu_%s_total", "seconds", cpus, each("mode", "idle system user"))
	s.add(rareTicks(), "node_cpu_%s_total", "seconds", cpus, each("mode", "iowait softirq steal"))
	s.add(zero(), "node_cpu_%s_total", "seconds", cpus, each("mode", "irq nice"))
	s.add(zero(), "node_cpu_%s_total", "guest_seconds", cpus, each("mode", "nice user"))
	s.add(events(), "node_softnet_%s_total", "processed", cpus)
	s.add(zero(), "node_softnet_%s_total", "dropped times_squeezed", cpus)
	s.add(micros(), "node_schedstat_%s_seconds_total", "running waiting", cpus)
	s.add(events(), "node_schedstat_%s_total", "timeslices", cpus)
	s.add(load(), "node_load%s", "1 5 15")
	s.add(micros(), "node_pressure_%s_seconds_total", "cpu_waiting io_stalled io_waiting memory_stalled memory_waiting")

	s.add(millis(), "node_disk_%s_seconds_total", "io_time io_time_weighted read_time write_time flush_requests_time", disks)
	s.add(events(), "node_disk_%s_total", "reads_completed reads_merged writes_completed writes_merged flush_requests", disks)
	s.add(traffic(), "node_disk_%s_bytes_total", "read written", disks)
	s.add(zero(), "node_disk_%s", "io_now discards_completed_total discards_merged_total discarded_sectors_total", disks)
	s.add(pages(), "node_filesystem_%s_bytes", "avail free", mounts)
	s.add(capacity(), "node_filesystem_%s", "size_bytes files files_free", mounts)
	s.add(zero(), "node_filesystem_%s", "device_error readonly", mounts)

	s.add(pages(), "node_memory_%s_bytes", `Active Active_anon Active_file AnonPages Buffers Cached Committed_AS Dirty
		Inactive Inactive_anon Inactive_file KReclaimable KernelStack Mapped MemAvailable MemFree PageTables
		SReclaimable SUnreclaim Slab`)
	s.add(capacity(), "node_memory_%s_bytes",
		"CommitLimit DirectMap1G DirectMap2M DirectMap4k Hugepagesize MemTotal Mlocked Percpu Shmem Unevictable VmallocTotal")
	s.add(zero(), "node_memory_%s_bytes", "AnonHugePages Bounce Hugetlb NFS_Unstable SwapCached SwapFree SwapTotal Writeback")
	s.add(zero(), "node_memory_HugePages_%s", "Free Rsvd Surp Total")
	s.add(events(), "node_vmstat_%s", "pgfault pgpgin pgpgout")

	s.add(traffic(), "node_network_%s_bytes_total", "receive transmit", links)
	s.add(events(), "node_network_%s_packets_total", "receive transmit", links)
	s.add(rareEvents(), "node_network_%s_drop_total", "receive transmit", links)
	s.add(zero(), "node_network_%s_total", `receive_compressed receive_errs receive_fifo receive_frame receive_multicast
		transmit_carrier transmit_colls transmit_compressed transmit_errs transmit_fifo`, links)
	s.add(setting(), "node_network_%s", "flags iface_id mtu_bytes transmit_queue_length", links)
	s.add(one(), "node_network_%s", "carrier protocol_type up", links)
	s.add(one(), "node_network_carrier_%s_total", "changes down_changes up_changes", links)
	s.add(events(), "node_netstat_%s", "Tcp_ActiveOpens Tcp_InSegs Tcp_OutSegs Tcp_PassiveOpens Udp_InDatagrams Udp_OutDatagrams")
	s.add(traffic(), "node_netstat_IpExt_%sOctets", "In Out")
	s.add(rareEvents(), "node_netstat_%s", "Icmp_InMsgs Icmp_OutMsgs Tcp_OutRsts Tcp_RetransSegs TcpExt_TCPTimeouts Udp_NoPorts")
	s.add(zero(), "node_netstat_%s", `Icmp_InErrors Tcp_InErrs TcpExt_ListenDrops TcpExt_ListenOverflows
		TcpExt_SyncookiesSent Udp_InErrors Udp_RcvbufErrors`)
	s.add(few(), "node_sockstat_%s", "TCP_alloc TCP_inuse TCP_mem TCP_tw UDP_inuse sockets_used")
	s.add(zero(), "node_sockstat_%s", "FRAG_inuse FRAG_memory RAW_inuse TCP_orphan UDPLITE_inuse UDP_mem")

	s.add(events(), "node_%s_total", "context_switches forks intr")
	s.add(few(), "node_%s", "filefd_allocated nf_conntrack_entries procs_running")
	s.add(instant(), "%s_time_seconds", "node_boot process_start")
	s.add(zero(), "node_timex_%s", "pps_error_total pps_frequency_hertz pps_jitter_total pps_shift_seconds tai_offset_seconds")
	s.add(one(), "node_%s_info", "uname", []string{"machine=x86_64,release=6.1.0-28-amd64,sysname=Linux"})
	s.add(one(), "node_%s_info", "exporter_build", []string{
		"branch=HEAD,goarch=amd64,goos=linux,goversion=go1.23.7,version=1.9.1",
	})
	s.add(elapsed(), "node_scrape_collector_%s", "duration_seconds", collectors)
	s.add(one(), "node_scrape_collector_%s", "success", collectors)
	s.add(pages(), "go_memstats_%s_bytes", "alloc heap_idle heap_inuse heap_released next_gc stack_inuse")
	s.add(capacity(), "go_memstats_%s_sys_bytes", "gc heap other stack")
	s.add(events(), "go_memstats_%s_total", "frees mallocs")
	s.add(few(), "go_%s", "goroutines threads")
	s.add(one(), "%s", "up")
	return s
}

// Pod returns 25 series that kube-state-metrics and cAdvisor expose for a pod,
// with their long labels.
func Pod() Shape {
	s := Shape{target: func(pod int, identity uint64) labels.Labels {
		a, b := mix(identity), mix(identity+1)
		return labels.FromStrings("cluster", "production-eu-west-1", "job", "kube-state-metrics",
			"instance", "kube-state-metrics.monitoring.svc.cluster.local:8080",
			"namespace", fmt.Sprintf("team-%02d-production", pod%20),
			"node", fmt.Sprintf("worker-pool-general-%04d.eu-west-1.example.net", pod/30),
			"pod", fmt.Sprintf("checkout-service-%d-%010x-%05x", pod/10, a>>24, a&0xfffff),
			"uid", fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", a>>32, uint16(a>>16), uint16(a), b>>48, b<<16>>16))
	}}
	container := each("container", "application")
	image := []string{
		"image=registry.example.net/shop/checkout-service" +
			"@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
	}
	s.add(one(), "kube_pod_status_%s", "phase", each("phase", "Running"))
	s.add(zero(), "kube_pod_status_%s", "phase", each("phase", "Failed Pending Succeeded Unknown"))
	s.add(one(), "kube_pod_status_%s", "ready scheduled", each("condition", "true"))
	s.add(zero(), "kube_pod_status_%s", "ready scheduled", each("condition", "false unknown"))
	s.add(instant(), "kube_pod_%s", "created start_time")
	s.add(one(), "kube_pod_%s", "info", []string{
		"created_by_kind=ReplicaSet,host_network=false,priority_class=business-critical",
	})
	s.add(one(), "kube_pod_container_%s", "info", container, image)
	s.add(one(), "kube_pod_container_status_%s", "ready running", container)
	s.add(rareEvents(), "kube_pod_container_status_%s", "restarts_total", container)
	s.add(setting(), "kube_pod_container_resource_%s", "limits requests", container, []string{
		"resource=cpu,unit=core", "resource=memory,unit=byte",
	})
	s.add(micros(), "container_%s", "cpu_usage_seconds_total", container, image)
	s.add(pages(), "container_%s", "memory_working_set_bytes", container, image)
	s.add(traffic(), "container_%s", "network_receive_bytes_total", each("interface", "eth0"))
	return s
}

// Request returns one series with a request's ID in a label: the classic
// cardinality explosion.
func Request() Shape {
	s := Shape{target: func(_ int, identity uint64) labels.Labels {
		return labels.FromStrings("job", "shop", "request_id", fmt.Sprintf("%016x", identity))
	}}
	s.add(one(), "http_%s_total", "requests")
	return s
}
