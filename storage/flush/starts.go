package flush

import (
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
)

// youngCounter is how long a counter keeps its start at the beginning of each flush. The newest
// flushed point may be an exemplar or a stale marker, and prove nothing of a counter that has just begun.
const youngCounter = 10 * 60_000

// dropImpliedStarts removes the starts that earlier samples make needless.
//
// A stock cell cannot hold a start, so a sample with one takes a packed cell too. Senders
// repeat a counter's start with every sample, and would double what HBase is sent.
func dropImpliedStarts(points []format.Point, newestFlushed int64) {
	previous := int64(head.NoTime)
	for i := range points {
		p := &points[i]
		if p.Start != 0 {
			isOld := p.Start.Age() > youngCounter
			if p.StartIsImplied(previous) || isOld && p.StartIsImplied(newestFlushed) {
				p.Start = 0
			}
		}
		switch {
		case p.IsDeletion():
			previous = head.NoTime
		case p.Kind != format.Exemplar && !p.IsStaleMarker():
			previous = p.T
		}
	}
}
