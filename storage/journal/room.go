package journal

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/promtsd/promtsd/storage/format"
)

// ErrOverloaded reports a partition that has used up its room in the view.
var ErrOverloaded = errors.New("flushing has fallen behind")

// Bytes is the size of the view's points.
func (j *Journal) Bytes() int64 { return j.bytes.Load() }

// seriesSize is what a series takes in the view, besides its points.
func seriesSize(id format.TSUID) int64 {
	const listed = 24 // in the registry's index, and its metric's list
	return int64(unsafe.Sizeof(series{})) + listed + int64(len(id))
}

func (j *Journal) free() int64 { return max(0, j.options.MaxBytes-j.bytes.Load()-j.seriesBytes.Load()) }

// Pressed reports that flushes should not wait until they are due.
func (j *Journal) Pressed() bool { return j.Bytes() > min(j.options.MaxBytes/4, j.free()/2) }

// Full reports that the partition takes no more writes until it is flushed. It
// may hold as much as is still free, so one that is stuck leaves room for the rest.
func (p *Partition) Full() bool { return p.bytes.Load() > p.journal.free() }

func (j *Journal) checkRoom(b *Batch) error {
	for number, entries := range b.byPartition {
		if p := j.partitions[number]; len(entries) > 0 && p.Full() {
			return fmt.Errorf("%w: %d MiB of samples wait in partition %d, and %d MiB of the %d MiB that --memory.limit leaves for unflushed samples are free",
				ErrOverloaded, p.bytes.Load()>>20, number, j.free()>>20, j.options.MaxBytes>>20)
		}
	}
	return nil
}

func (p *Partition) setBytes(size int64) { p.journal.bytes.Add(size - p.bytes.Swap(size)) }

// InUse reports that the partition has series in the view.
func (p *Partition) InUse() bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.series.count() > 0
}
