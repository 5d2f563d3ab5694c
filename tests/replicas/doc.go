// Package replicas tests, under the build tag integration, what promtsd stores of
// a pair of real Prometheus while their leader fails in several ways.
package replicas
