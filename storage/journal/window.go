package journal

import (
	"time"

	"github.com/promtsd/promtsd/storage/head"
)

// Backlog describes what a partition has yet to flush.
type Backlog struct {
	Bytes int64
	// Age is how long the oldest record has waited.
	Age time.Duration
	// Due reports that an interval has passed, of the clock or of sample time,
	// or that a flush was begun and not finished.
	Due bool
}

// window is the stretch of writes since the last flush. It says when the next is due.
type window struct {
	// opened is zero while there is nothing to flush.
	opened time.Time
	// from and to are the newest sample times at its start and now.
	from, to int64
	// previous is where the window before it ended.
	previous int64
	// share is the part of an interval that it lasts.
	share float64
}

// firstWindow is shorter for the lower partitions, so that they take turns from then on.
func firstWindow(number, partitions int) window {
	return window{to: head.NoTime, share: float64(number+1) / float64(partitions)}
}

func (w *window) isOpen() bool { return !w.opened.IsZero() }

// add takes the newest time of a record.
func (w *window) add(newest int64) {
	if !w.isOpen() {
		w.opened = time.Now()
	}
	if w.to == head.NoTime {
		w.from = max(newest, w.previous)
	}
	w.to = max(w.to, newest)
}

func (w *window) hasLasted(interval time.Duration) bool {
	length := time.Duration(float64(interval) * w.share)
	return time.Since(w.opened) >= length || w.to-w.from >= length.Milliseconds()
}

// reopen begins the window that follows a flush.
func (w *window) reopen(after head.Truncated, hasRecords bool) {
	flushedPoints := after.NewestFlushed != head.NoTime
	*w = window{from: after.NewestFlushed, to: after.NewestKept, previous: after.NewestFlushed, share: w.share}
	if flushedPoints {
		w.share = 1
	}
	if !hasRecords {
		return
	}
	w.opened = time.Now()
	if !flushedPoints {
		w.from = after.NewestKept
	}
}
