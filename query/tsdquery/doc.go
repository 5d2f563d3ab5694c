// Package tsdquery is OpenTSDB's query language over storage: it parses
// /api/query requests, evaluates them as a stock 2.4 TSD does, and writes the
// replies. docs/opentsdb-differences.md lists where it departs from stock.
//
// An Engine is safe for concurrent use, and one query uses every core. A
// Request belongs to one goroutine.
package tsdquery
