// Package prom serves Prometheus's protocols: remote write 1.0 and 2.0, OTLP,
// remote read, and the HTTP query API.
//
// An API is safe for concurrent use. Each request works in memory of its own,
// taken from a pool.
package prom
