package copier

import (
	"github.com/promtsd/promtsd/adapter/client"
	"github.com/promtsd/promtsd/adapter/transfer"
)

// timeRange is in Unix milliseconds, inclusive.
type timeRange struct {
	start, end int64
}

// copyWindow is what is copied, recorded and verified at once.
type copyWindow struct {
	part transfer.Part
	span timeRange
}

func (w copyWindow) String() string {
	if w.part == transfer.Annotations || w.part == transfer.Metadata {
		return "the " + string(w.part)
	}
	return client.FormatTime(w.span.start)
}

// endOfWindows returns the last instant of count windows, of which the first holds start.
func endOfWindows(start, width, count int64) int64 { return (start/width+count)*width - 1 }
