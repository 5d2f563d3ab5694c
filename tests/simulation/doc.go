// Package simulation runs several adapters and a model of a stock TSD on a store
// in memory, through seeded faults, and checks every read against plain maps.
// Time is free in it, since it runs under testing/synctest.
package simulation
