// Package simulation runs several adapters and a model of a stock TSD on a store
// in memory, through seeded faults, and checks every read against plain maps.
// A second run has models of Prometheus replicas write to them, through elections.
// Time is free in both, since they run under testing/synctest.
package simulation
