// Package prom serves Prometheus's protocols: remote write 1.0 and 2.0, remote read,
// and the HTTP query API. It also mounts package otlp on the route that Prometheus gives OTLP.
//
// An API is safe for concurrent use. Each request works in memory of its own,
// taken from a pool.
package prom
