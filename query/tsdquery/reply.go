package tsdquery

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/format"
)

// Reply is a request's results.
type Reply struct {
	request *Request
	answers []answer
	globals []annotation.Annotation
	took    time.Duration
}

// Warnings names the damaged cells and orphaned UIDs that were met.
func (r *Reply) Warnings() (warnings []string) {
	for _, a := range r.answers {
		warnings = append(warnings, a.warnings...)
	}
	return warnings
}

// piece is a stretch of one element of the reply.
type piece struct {
	*answer
	result   *result
	from, to int
}

// batchPoints is about how many points one worker formats at a time.
const batchPoints = 1 << 13

// batches cuts the reply into lists of pieces of about equal work.
func (r *Reply) batches() [][]piece {
	const headerCost = 16 // in points
	batches := [][]piece{nil}
	cost := 0 // of the last batch
	for i := range r.answers {
		for _, result := range r.answers[i].results {
			for from := 0; from == 0 || from < len(result.points); from += batchPoints {
				if cost >= batchPoints {
					batches = append(batches, nil)
					cost = 0
				}
				to := min(from+batchPoints, len(result.points))
				batches[len(batches)-1] = append(batches[len(batches)-1], piece{&r.answers[i], result, from, to})
				cost += headerCost + to - from
			}
		}
	}
	return batches
}

// WriteJSON writes the reply of /api/query, formatting on all cores.
func (r *Reply) WriteJSON(ctx context.Context, w io.Writer) error {
	buffers := make([][]byte, 2*runtime.GOMAXPROCS(0))
	opening := true
	write := func(data []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if opening && len(data) > 0 {
			data[0] = '[' // Every element starts with a comma, which the first must not have.
			opening = false
		}
		_, err := w.Write(data)
		return err
	}
	for wave := range slices.Chunk(r.batches(), len(buffers)) {
		err := inParallel(ctx, len(wave), func(_ context.Context, _ *struct{}, i int) error {
			buffer := buffers[i][:0]
			for _, p := range wave[i] {
				buffer = r.appendPiece(buffer, p)
			}
			buffers[i] = buffer
			return nil
		})
		if err != nil {
			return err
		}
		for _, buffer := range buffers[:len(wave)] {
			if err := write(buffer); err != nil {
				return err
			}
		}
	}
	var tail []byte
	if r.request.ShowSummary {
		tail = append(tail, ",{"...)
		tail = appendField(tail, "statsSummary", r.summary())
		tail = append(tail, '}')
	} else if opening {
		tail = append(tail, ',')
	}
	return write(append(tail, ']'))
}

func (r *Reply) appendPiece(dst []byte, p piece) []byte {
	if p.from == 0 {
		dst = r.appendHeader(dst, p)
	}
	arrays := r.request.Arrays
	unit := second
	if r.request.Millis {
		unit = 1
	}
	for i, point := range p.result.points[p.from:p.to] {
		if p.from+i > 0 {
			dst = append(dst, ',')
		}
		if arrays {
			dst = append(dst, '[')
			dst = strconv.AppendInt(dst, point.T/unit, 10)
			dst = append(dst, ',')
			dst = p.appendJSONValue(dst, point)
			dst = append(dst, ']')
		} else {
			dst = append(dst, '"')
			dst = strconv.AppendInt(dst, point.T/unit, 10)
			dst = append(dst, '"', ':')
			dst = p.appendJSONValue(dst, point)
		}
	}
	switch {
	case p.to < len(p.result.points):
		return dst
	case arrays:
		return append(dst, "]}"...)
	}
	return append(dst, "}}"...)
}

func (p *plan) appendJSONValue(dst []byte, point format.Point) []byte {
	switch {
	case IsFinite(point):
		return AppendValue(dst, point)
	case p.downsampler != nil && p.downsampler.fill == "null" && math.IsNaN(point.Float()):
		return append(dst, "null"...)
	}
	dst = append(dst, '"')
	dst = AppendValue(dst, point)
	return append(dst, '"')
}

// appendHeader appends an element up to its first point.
func (r *Reply) appendHeader(dst []byte, p piece) []byte {
	shared, aggregated := p.result.tags()
	dst = append(dst, `,{"metric":`...)
	dst = appendString(dst, p.result.metric())
	dst = append(dst, `,"tags":{`...)
	for _, tag := range shared {
		dst = appendKey(dst, tag.Key)
		dst = appendString(dst, tag.Value)
	}
	dst = append(dst, `},"aggregateTags":[`...)
	for _, key := range aggregated {
		dst = appendString(separate(dst), key)
	}
	dst = append(dst, ']')
	if r.request.ShowQuery {
		dst = appendField(dst, "query", p.echo())
	}
	var tsuids []string
	var annotations []annotation.Annotation
	for _, member := range p.result.members {
		annotations = append(annotations, member.annotations...)
		if r.request.ShowTSUIDs {
			tsuids = append(tsuids, FormatTSUID(member.ID))
		}
	}
	if len(tsuids) > 0 {
		dst = appendField(dst, "tsuids", tsuids)
	}
	if len(annotations) > 0 && !r.request.NoAnnotations {
		dst = appendField(dst, "annotations", annotation.Sort(annotations))
	}
	if len(r.globals) > 0 {
		dst = appendField(dst, "globalAnnotations", r.globals)
	}
	if r.request.ShowStats {
		stats := map[string]int{"queryIndex": p.index, "emittedDPs": len(p.result.points), "series": len(p.result.members)}
		dst = appendField(dst, "stats", stats)
	}
	if len(p.warnings) > 0 {
		dst = appendField(dst, "warnings", p.warnings)
	}
	if r.request.Arrays {
		return append(dst, `,"dps":[`...)
	}
	return append(dst, `,"dps":{`...)
}

// queryEcho is a sub-query as showQuery gives it back.
type queryEcho struct {
	SubQuery
	Index      int               `json:"index"`
	Downsample *string           `json:"downsample"`
	Tags       map[string]string `json:"tags"`
}

func (p *plan) echo() queryEcho {
	echo := queryEcho{SubQuery: p.SubQuery, Index: p.index, Tags: map[string]string{}}
	echo.Filters = append([]Filter{}, p.Filters...)
	if p.Downsample != "" {
		echo.Downsample = &p.Downsample
	}
	for _, filter := range p.Filters {
		if filter.GroupBy {
			echo.Tags[filter.Key] = fmt.Sprintf("%s(%s)", filter.Type, filter.Filter)
		}
	}
	return echo
}

func (r *Reply) summary() map[string]float64 {
	emitted := 0
	for _, a := range r.answers {
		for _, result := range a.results {
			emitted += len(result.points)
		}
	}
	return map[string]float64{"emittedDPs": float64(emitted), "processingPreWriteTime": r.took.Seconds() * 1000}
}

// separate appends a comma, unless a list or an object has just been opened.
func separate(dst []byte) []byte {
	if end := dst[len(dst)-1]; end == '{' || end == '[' {
		return dst
	}
	return append(dst, ',')
}

// appendKey begins a member of an object.
func appendKey(dst []byte, name string) []byte {
	dst = appendString(separate(dst), name)
	return append(dst, ':')
}

func appendField[T any](dst []byte, name string, value T) []byte {
	encoded, _ := json.Marshal(value) // None of our types can fail.
	dst = appendKey(dst, name)
	return append(dst, encoded...)
}

func appendString(dst []byte, text string) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' {
			encoded, _ := json.Marshal(text)
			return append(dst, encoded...)
		}
	}
	dst = append(dst, '"')
	dst = append(dst, text...)
	return append(dst, '"')
}

// WriteText writes the reply as the lines of /q?ascii. spell turns a name into one word.
func (r *Reply) WriteText(ctx context.Context, w io.Writer, spell func(string) string) error {
	var buffer []byte
	for _, batch := range r.batches() {
		if err := ctx.Err(); err != nil {
			return err
		}
		buffer = buffer[:0]
		for _, p := range batch {
			var tags []byte
			shared, _ := p.result.tags()
			for _, tag := range shared {
				tags = fmt.Appendf(tags, " %s=%s", spell(tag.Key), spell(tag.Value))
			}
			metric := spell(p.result.metric())
			for _, point := range p.result.points[p.from:p.to] {
				if IsFinite(point) {
					buffer = fmt.Appendf(buffer, "%s %d ", metric, point.T/second)
					buffer = AppendValue(buffer, point)
					buffer = append(buffer, tags...)
					buffer = append(buffer, '\n')
				}
			}
		}
		if _, err := w.Write(buffer); err != nil {
			return err
		}
	}
	return nil
}
