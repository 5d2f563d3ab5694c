package copier

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/promtsd/promtsd/adapter/client/terminal"
	"github.com/promtsd/promtsd/adapter/transfer"
	"github.com/promtsd/promtsd/storage/format"
)

const (
	maxFaultsShown = 10
	// maxTallies is about how many annotations, or families, are compared in memory at once.
	maxTallies = 500_000
)

// copyEntry is a sample, an exemplar, an annotation or a family's metadata, as far
// as verifying needs it.
type copyEntry struct {
	// group is a hash of what is compared together: a series' samples, its
	// exemplars, one annotation or one family. Its entries come in time order.
	group uint64
	// describe names the group. It works only during the entry's visit.
	describe func() string
	t        int64
	// value is a number's bits, or the hash of anything larger.
	value uint64
	// Remote read knows neither of these, and leaves them zero.
	kind      format.Kind
	inSeconds bool
}

// digest is a count and a checksum of entries, in whatever order they come.
type digest struct {
	// entries includes the exemplars.
	entries, exemplars int64
	checksum           uint64
}

func (d *digest) add(entry copyEntry) {
	var fields [26]byte
	binary.LittleEndian.PutUint64(fields[0:], entry.group)
	binary.LittleEndian.PutUint64(fields[8:], uint64(entry.t))
	binary.LittleEndian.PutUint64(fields[16:], entry.value)
	fields[24] = byte(entry.kind)
	if entry.inSeconds {
		fields[25] = 1
	}
	d.checksum += xxhash.Sum64(fields[:])
	d.entries++
	if entry.kind == format.Exemplar {
		d.exemplars++
	}
}

// eachEntry visits what a server has in a window, starting over, after a call of
// reset, if the server fails.
func eachEntry(ctx context.Context, server reader, window copyWindow, reset func(), visit func(copyEntry)) error {
	return server.retry(ctx, func() error {
		reset()
		return server.read(ctx, window, visit, nil)
	})
}

// verifyAll reads the target back. A window that differs is forgotten, so that
// the next run copies it again.
func (c *copier) verifyAll(ctx context.Context) error {
	var differing []copyWindow
	for i, window := range c.windows {
		c.progress.Update("Verifying %s: window %d of %d", window, i+1, len(c.windows))
		found, err := c.verifyWindow(ctx, window)
		if err != nil {
			return fmt.Errorf("verifying: %w", err)
		}
		if found.count == 0 {
			continue
		}
		differing = append(differing, window.copyWindow)
		if len(differing) <= maxFaultsShown {
			c.progress.Printf("%s: %d differences, such as %s", window, found.count, terminal.Printable(found.example))
		}
		if err := c.state.record(copiedWindow{copyWindow: window.copyWindow}); err != nil {
			return err
		}
	}
	if len(differing) > 0 {
		return fmt.Errorf("the target differs from the source in %d of %d windows, first in %s",
			len(differing), len(c.windows), differing[0])
	}
	return nil
}

// differences counts the groups that the target does not hold as the source does.
type differences struct {
	count   int
	example string
}

// add keeps the description that sorts first, so that every run shows the same.
func (d *differences) add(description string) {
	if d.count == 0 || description < d.example {
		d.example = description
	}
	d.count++
}

func (c *copier) verifyWindow(ctx context.Context, window copiedWindow) (differences, error) {
	var found differences
	var sum digest
	err := eachEntry(ctx, c.readBack, window.copyWindow, func() { sum = digest{} }, sum.add)
	if err != nil || sum == window.sum {
		return found, err
	}
	// The source's --query.max-series bounds the groups of samples. Nothing bounds the others.
	shares := uint64(1)
	if window.part == transfer.Annotations || window.part == transfer.Metadata {
		shares += uint64(window.sum.entries / maxTallies)
	}
	for share := range shares {
		inShare := func(group uint64) bool { return group%shares == share }
		if err := c.compareGroups(ctx, window, inShare, &found); err != nil {
			return found, err
		}
	}
	return found, nil
}

// tally is what the two servers hold of one group, from the source's first instant to its last.
type tally struct {
	name           string
	first, last    int64
	source, target digest
}

// compareGroups takes a closer look at a window: the target may just hold more,
// in other groups or before and after the source's samples.
func (c *copier) compareGroups(
	ctx context.Context, window copiedWindow, wanted func(group uint64) bool, found *differences,
) error {
	tallies := map[uint64]*tally{}
	var total int64
	resetSource := func() {
		clear(tallies)
		total = 0
	}
	err := eachEntry(ctx, c.source, window.copyWindow, resetSource, func(entry copyEntry) {
		total++
		if !wanted(entry.group) {
			return
		}
		t := tallies[entry.group]
		if t == nil {
			t = &tally{name: entry.describe(), first: entry.t}
			tallies[entry.group] = t
		}
		t.last = entry.t
		t.source.add(entry)
	})
	if err != nil {
		return err
	}
	if total < window.sum.entries {
		found.add(fmt.Sprintf("what the source has lost: it had %d entries, and now has %d", window.sum.entries, total))
		return nil
	}

	resetTarget := func() {
		for _, t := range tallies {
			t.target = digest{}
		}
	}
	err = eachEntry(ctx, c.readBack, window.copyWindow, resetTarget, func(entry copyEntry) {
		t := tallies[entry.group]
		if t != nil && t.first <= entry.t && entry.t <= t.last {
			t.target.add(entry)
		}
	})
	for _, t := range tallies {
		if t.source != t.target {
			found.add(fmt.Sprintf("%s, with %d entries (checksum %016x) in the source and %d (%016x) in the target",
				t.name, t.source.entries, t.source.checksum, t.target.entries, t.target.checksum))
		}
	}
	return err
}
