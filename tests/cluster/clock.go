package cluster

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// SetClockOffset puts the wall clock of the master and of every region server
// at the true time plus offset. It is in force on return, and outlives restarts.
// The cluster must have been started with SteppedClock.
//
// HBase's own timers follow that clock, as on a real machine. A step forwards
// can expire the calls and scans in flight. A step back can delay chores and
// heartbeats by as much, so give such a test a cluster of its own.
func (h *HBase) SetClockOffset(offset time.Duration) error {
	if !h.options.SteppedClock {
		return errors.New("the cluster was started without SteppedClock")
	}
	// java/SteppedClock.java reads this link, so it must never be absent.
	link := filepath.Join(h.Dir, "clock-offset")
	if err := os.Symlink(strconv.FormatInt(offset.Milliseconds(), 10), link+".next"); err != nil {
		return err
	}
	return os.Rename(link+".next", link)
}
