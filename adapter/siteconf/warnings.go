package siteconf

import (
	"slices"
	"strings"
)

// Warning tells of a key that a TSD obeys and promtsd does not. It holds no
// value, since a plug-in's key may be a password.
type Warning struct {
	Key, Effect string
}

// Warnings lists the keys that would change a TSD's answers or guard its data,
// and are not applied, and those that promtsd does not know.
func (c Config) Warnings(adminAPI bool) []Warning {
	warnings := slices.Clone(c.unapplied)
	if c.AllowDelete == nil || *c.AllowDelete == adminAPI {
		return warnings
	}
	effect := "Deleting needs --web.enable-admin-api."
	if adminAPI {
		effect = "--web.enable-admin-api allows deleting."
	}
	return append(warnings, Warning{Key: "tsd.http.query.allow_delete", Effect: effect})
}

// effectOf says what follows from not applying an entry, or nothing if nothing does.
func effectOf(entry property, read bool) string {
	value := strings.ToLower(strings.TrimSpace(entry.value))
	for _, gap := range gaps {
		if !listed(gap.keys, entry.key) {
			continue
		}
		if value == "" || slices.Contains(strings.Fields(gap.harmless), value) {
			return ""
		}
		return gap.effect
	}
	if read || listed(inertKeys, entry.key) {
		return ""
	}
	return "OpenTSDB 2.4 has no such key: it is misspelt, or a plug-in's."
}

// listed looks for a key among patterns, in which a final * is any ending.
func listed(patterns, key string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		prefix, isOpen := strings.CutSuffix(pattern, "*")
		matchesPrefix := isOpen && strings.HasPrefix(key, prefix)
		if key == pattern || matchesPrefix {
			return true
		}
	}
	return false
}

// off is the ways to turn a feature or a limit off.
const off = "false no 0"

// gaps holds the keys that matter unless their value is empty or harmless.
var gaps = []struct{ keys, harmless, effect string }{
	{"tsd.core.authentication.enable", off,
		"The plug-in's users and roles do not apply: whoever --web.config.file admits may read and write."},
	{"tsd.uidfilter.enable", off, "Any name may get a UID: use relabel rules or create_metrics in --limits.file."},
	{"tsd.timeseriesfilter.enable", off, "No plug-in filters writes: use relabel rules in --limits.file."},
	{"tsd.http.header_tag", "", "Points get no tag from that header, so senders must add it themselves."},
	{"tsd.mode", "rw ro", "Queries are answered too."},
	{"tsd.core.enable_api", "true", "The HTTP API is served."},
	{"tsd.network.bind", "0.0.0.0", "--listen sets the address."},
	{"tsd.network.port", "4242", "--listen sets the port."},
	{"tsd.core.connections.limit", off, "--web.max-connections is the limit."},
	{"tsd.core.socket.timeout", off, "Idle telnet connections stay open."},
	{"tsd.query.timeout", off, "--query.timeout is the limit."},
	{"tsd.query.limits.bytes.default tsd.query.limits.data_points.default tsd.query.limits.overrides.config", off,
		"--query.max-samples and --query.max-series are the limits, for every metric."},
	{"tsd.query.allow_simultaneous_duplicates", "true yes 1", "Equal queries may run at once, up to --query.max-concurrency."},
	{"tsd.rollups.enable", off,
		"Rollup tables are not read: /api/query refuses what a TSD would answer from them, and PromQL sees only raw points."},
	{"tsd.core.histograms.config", "", "OpenTSDB's histograms are neither read nor written."},
	{"tsd.storage.use_otsdb_timestamp", off, "Of two values for one instant, tsd.storage.use_max_value does not choose."},
	{`tsd.core.meta.enable_realtime_ts tsd.core.meta.enable_realtime_uid tsd.core.meta.enable_tsuid_incrementing
		tsd.core.meta.enable_tsuid_tracking tsd.core.tree.enable_processing`, off,
		"The meta and tree tables are not written, so a TSD's look-ups miss what promtsd stores."},
	{`tsd.search.enable tsd.rtpublisher.enable tsd.startup.enable tsd.core.meta.cache.enable
		tsd.core.storage_exception_handler.enable tsd.rpc.plugins tsd.http.rpc.plugins tsd.addins.rpcs`, off,
		"No plug-in runs."},
	{"hbase.sasl.clientconfig hbase.regionserver.kerberos.password", "",
		"No JAAS file or password is read: --hbase.keytab or kinit's cache holds the credentials."},
	{"hbase.security.simple.username", "promtsd", "Without Kerberos, HBase sees the user promtsd."},
}

// inertKeys tune a TSD's insides, belong to a feature that gaps already warns
// of, or make a TSD fail where promtsd answers.
const inertKeys = `
	hbase.* asynchbase.* tsd.addins.* tsd.client.* tsd.gnuplot.* tsd.logback.* tsd.process.* tsd.ui.* tsd.no_diediedie
	tsd.network.async_io tsd.network.backlog tsd.network.keep_alive tsd.network.reuse_address
	tsd.network.tcp_no_delay tsd.network.worker_threads
	tsd.core.authentication.plugin tsd.core.bulk.allow_out_of_order_timestamps tsd.core.enable_ui tsd.core.flushinterval
	tsd.core.meta.cache.plugin tsd.core.plugin_path tsd.core.preload_uid_cache tsd.core.preload_uid_cache.max_entries
	tsd.core.repair_appends tsd.core.stats_with_port tsd.core.storage_exception_handler.plugin
	tsd.http.cachedir tsd.http.staticroot tsd.http.show_stack_trace
	tsd.http.request.cors_headers tsd.http.request.enable_chunked tsd.http.request.max_chunk
	tsd.query.enable_fuzzy_filter tsd.query.filter.expansion_limit tsd.query.multi_get.*
	tsd.query.limits.bytes.allow_override tsd.query.limits.data_points.allow_override tsd.query.limits.overrides.interval
	tsd.rollups.agg_tag tsd.rollups.block_derived tsd.rollups.split_query.enable tsd.rollups.tag_raw
	tsd.rpc.telnet.return_errors tsd.rtpublisher.plugin tsd.search.plugin tsd.startup.plugin tsd.stats.canonical
	tsd.storage.compaction.* tsd.storage.enable_appends tsd.storage.enable_compaction tsd.storage.fix_duplicates
	tsd.storage.flush_interval tsd.storage.get_date_tiered_compaction_start tsd.storage.repair_appends
	tsd.storage.use_max_value tsd.storage.hbase.meta_table tsd.storage.hbase.tree_table
	tsd.storage.hbase.prefetch_meta tsd.storage.hbase.scanner.maxNumRows
	tsd.timeseriesfilter.plugin tsd.uid.lru.* tsd.uid.use_mode tsd.uidfilter.plugin tsd.uidfilter.whitelist.*`
