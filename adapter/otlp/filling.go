package otlp

import (
	"context"
	"fmt"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/ingest"
)

// filling is a request to the append path. It knows the point behind
// each entry, so that refusals can be counted in points.
type filling struct {
	ctx     context.Context
	request *ingest.Request
	// pointOf is 0 for an entry that is no point's value, such as an exemplar or target_info.
	pointOf []int32
	// points counts those that have a number, and removed those that were refused before they got one.
	points, removed int
}

// attribute gives the first new entry to a point. Any others are its exemplars.
func (f *filling) attribute(point int32) {
	for len(f.pointOf) < f.request.Len() {
		f.pointOf = append(f.pointOf, point)
		point = 0
	}
}

// store commits the entries. It fails with a 400 only if no point left a sample.
func (f *filling) store() (partialSuccess, error) {
	if f.ctx.Err() != nil {
		f.request.Discard()
		return partialSuccess{}, f.ctx.Err()
	}
	result, err := f.request.Commit(f.ctx)
	if err != nil {
		return partialSuccess{}, fmt.Errorf("storing the samples: %w", err)
	}
	if len(result.Refused) == 0 {
		return partialSuccess{}, nil
	}
	rejected, stored := f.tally(result.Refused)
	message := fmt.Sprintf("%d of %d data points were refused; the first fault: %s",
		rejected, f.points+f.removed, result.Refused[0].Message)
	if rejected > 0 && !stored {
		return partialSuccess{}, httpio.BadRequest("%s", message)
	}
	return partialSuccess{Rejected: int64(rejected), Message: message}, nil
}

// tally counts the points that lost any sample, and reports whether any point kept one.
func (f *filling) tally(refused []ingest.Refused) (rejected int, stored bool) {
	lost := map[int32]bool{}
	for entry, point := range f.pointOf {
		isRefused := len(refused) > 0 && refused[0].Entry == entry
		if isRefused {
			refused = refused[1:]
		}
		if point > 0 && isRefused {
			lost[point] = true
		} else if point > 0 {
			stored = true
		}
	}
	return f.removed + len(lost), stored
}
