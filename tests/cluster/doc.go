// Package cluster starts and stops the real programs that tests and benchmarks
// run against: HBase, a stock OpenTSDB, Prometheus, VictoriaMetrics, the node
// exporter and promtsd itself. Each listens on free loopback ports, keeps its
// files in a temporary folder and, on Linux, dies with the calling program.
//
// A Start function returns once the program serves, and its caller must Close
// the result. The Run functions do the same for a test, and clean up with it.
//
// Different programs may be driven concurrently, but the methods that start or
// stop one program must not overlap.
package cluster
