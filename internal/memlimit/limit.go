// Package memlimit divides --memory.limit among those who use memory, and keeps
// queries within what is left for them.
//
// Everything here is safe for concurrent use.
package memlimit

import (
	"fmt"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/alecthomas/units"
)

// Flag is the flag that sets the limit.
const Flag = "--memory.limit"

// Least is the smallest limit under which a server works.
const Least Limit = 256 << 20

// Limit is the memory that the process may take, in bytes. The zero Limit stands for 8 GiB.
type Limit int64

// OfMachine returns most of the cgroup's memory or, if that is not limited, of the machine's.
func OfMachine() (Limit, error) {
	bytes, err := memlimit.FromSystem()
	if err != nil {
		return 0, fmt.Errorf("cannot tell how much memory the machine has, so set %s: %w", Flag, err)
	}
	if cgroup, err := memlimit.FromCgroup(); err == nil {
		bytes = min(bytes, cgroup)
	}
	const mebibyte = 1 << 20
	return max(Least, Limit(bytes/5*4/mebibyte*mebibyte)), nil
}

// Set reads a flag's value.
func (l *Limit) Set(text string) error {
	bytes, err := units.ParseBase2Bytes(text)
	if err != nil || Limit(bytes) < Least {
		return fmt.Errorf("%s must be a size of at least %s, such as 1GiB or 1536MiB, not %q", Flag, Least, text)
	}
	*l = Limit(bytes)
	return nil
}

func (l Limit) String() string { return units.Base2Bytes(l.percent(100)).String() }

func (l Limit) percent(n int64) int64 {
	if l == 0 {
		l = 8 << 30
	}
	return int64(l) * n / 100
}

// The shares add up to more than the whole, since they are seldom all in use.
// When they are, queries give way: see Pool.

// Head is for unflushed samples and their series.
func (l Limit) Head() int64 { return l.percent(35) }

// Store is for the embedded store's own cache and write buffers.
func (l Limit) Store() int64 { return l.percent(12) }

// Requests is for the bodies of requests in flight, and what is decoded from them.
func (l Limit) Requests() int64 { return l.percent(15) }

// SeriesCache is for the series that senders have named lately.
func (l Limit) SeriesCache() int64 { return l.percent(12) }

// Standby is for the samples of standby replicas, which wait in case of a failover.
func (l Limit) Standby() int64 { return l.percent(10) }

// Counts is for the guard's counts of active series.
func (l Limit) Counts() int64 { return l.percent(5) }

// Names is for the cache of UIDs and their names.
func (l Limit) Names() int64 { return l.percent(5) }

// Listings is for what is remembered of the index.
func (l Limit) Listings() int64 { return l.percent(3) }

// Queries is for all running queries together.
func (l Limit) Queries() int64 { return l.percent(45) }

// Runtime is where Go's collector starts to work harder. The rest is for what it does not manage.
func (l Limit) Runtime() int64 { return l.percent(92) }
