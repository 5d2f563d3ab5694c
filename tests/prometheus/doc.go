// Package prometheus tests promtsd against Prometheus: its PromQL scripts and,
// under the build tag integration, real servers and real HBase.
package prometheus
