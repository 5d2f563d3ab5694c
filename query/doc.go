// Package query answers Prometheus's read interfaces, and PromQL, from
// storage, and keeps every kind of query within its budget.
//
// Budgets, Source and Engine are safe for concurrent use. A querier, a series
// set and an iterator belong to one goroutine.
package query
