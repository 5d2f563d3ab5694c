// Package otel tests, under the build tag integration, that promtsd gives the
// true counts of programs whose OpenTelemetry SDK sends deltas.
package otel
