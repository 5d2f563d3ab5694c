// Package opentsdb tests promtsd against a stock TSD on real HBase, and with
// OpenTSDB's clients. The tests share one HBase, each on tables of its own, and
// need the build tag integration.
package opentsdb
