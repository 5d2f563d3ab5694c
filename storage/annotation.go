package storage

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

// Annotation is a note on a series, or on none, in the JSON that stock stores
// and serves. Its times are Unix seconds, or milliseconds if above 32 bits.
type Annotation struct {
	TSUID       string            `json:"tsuid"`
	Description string            `json:"description"`
	Notes       string            `json:"notes"`
	Custom      map[string]string `json:"custom"`
	StartTime   int64             `json:"startTime"`
	EndTime     int64             `json:"endTime"`
}

// Start returns the start time in milliseconds.
func (a Annotation) Start() int64 {
	if a.StartTime > math.MaxUint32 {
		return a.StartTime
	}
	return a.StartTime * 1000
}

// MaxAnnotationBytes bounds a stored annotation.
const MaxAnnotationBytes = 1 << 20

// ErrBadAnnotation reports an annotation that can never be stored.
var ErrBadAnnotation = errors.New("invalid annotation")

// DecodeAnnotations returns the annotations among cell values that start from
// start to end, inclusive. It trusts the JSON, since stock's qualifiers can be wrong.
func DecodeAnnotations(values [][]byte, start, end int64) []Annotation {
	var notes []Annotation
	for _, value := range values {
		var note Annotation
		if json.Unmarshal(value, &note) == nil && start <= note.Start() && note.Start() <= end {
			notes = append(notes, note)
		}
	}
	return notes
}

// SortAnnotations orders notes by start time, in place, and returns them.
func SortAnnotations(notes []Annotation) []Annotation {
	slices.SortStableFunc(notes, func(a, b Annotation) int { return cmp.Compare(a.Start(), b.Start()) })
	return notes
}

// annotationCell is an annotation with its place in the data table.
type annotationCell struct {
	Annotation
	key, qualifier, value []byte
	stamp                 int64
}

const annotationPrefix = 0x01

// annotationRow returns the key of the row for an instant. An empty id is the
// global annotations, which have an all-zero metric and no tags.
func (db *DB) annotationRow(id format.TSUID, t int64) []byte {
	return db.layout.RowKey(nil, cmp.Or(id, format.TSUID(make([]byte, db.layout.MetricWidth))), min(max(t, 0), format.MaxTime))
}

// annotationCells returns the annotations of the rows from the hour of start to that of end.
func (db *DB) annotationCells(ctx context.Context, id format.TSUID, start, end int64) ([]annotationCell, error) {
	var cells []annotationCell
	first, last := db.annotationRow(id, start), db.annotationRow(id, end)
	if bytes.Compare(first, last) > 0 {
		return nil, nil
	}
	tags := db.layout.SaltWidth + db.layout.MetricWidth + 4
	filter := table.Filter{Family: format.Family, KeyPattern: fmt.Sprintf(`(?s)^.{%d}`, tags)}
	for _, b := range first[tags:] {
		filter.KeyPattern += fmt.Sprintf(`\x%02x`, b)
	}
	err := db.data.Scan(ctx, []table.Range{{Start: first, Stop: append(last, 0)}}, filter, func(row table.Row) error {
		if len(row.Key) != len(first) || !bytes.Equal(row.Key[tags:], first[tags:]) {
			return nil
		}
		size := 0
		for _, cell := range row.Cells {
			var note Annotation
			if len(cell.Qualifier)%2 == 1 && cell.Qualifier[0] == annotationPrefix && json.Unmarshal(cell.Value, &note) == nil {
				cells = append(cells, annotationCell{note, bytes.Clone(row.Key), bytes.Clone(cell.Qualifier), bytes.Clone(cell.Value), cell.Timestamp})
				size += len(cell.Value)
			}
		}
		return memlimit.Hold(ctx, 4*size) // as stored, decoded, and twice in a reply
	})
	return cells, err
}

// Annotations returns, in order, the annotations of a series that start from
// start to end, inclusive. An empty id asks for the global ones.
func (db *DB) Annotations(ctx context.Context, id format.TSUID, start, end int64) ([]Annotation, error) {
	cells, err := db.annotationCells(ctx, id, start, end)
	notes := []Annotation{}
	for _, cell := range cells {
		if start <= cell.Start() && cell.Start() <= end {
			notes = append(notes, cell.Annotation)
		}
	}
	return SortAnnotations(notes), err
}

// DeleteAnnotations removes what Annotations would return, and counts it.
func (db *DB) DeleteAnnotations(ctx context.Context, id format.TSUID, start, end int64) (int, error) {
	if err := db.writable(ctx); err != nil {
		return 0, err
	}
	cells, err := db.annotationCells(ctx, id, start, end)
	if err != nil {
		return 0, err
	}
	var mutations []table.Mutation
	for _, cell := range cells {
		if start <= cell.Start() && cell.Start() <= end {
			// With the cell's own timestamp, the delete works whatever the clocks have done.
			marker := table.Cell{Family: format.Family, Qualifier: cell.qualifier, Timestamp: cell.stamp}
			mutations = append(mutations, table.Mutation{Key: cell.key, Delete: []table.Cell{marker}})
		}
	}
	return len(mutations), db.data.Mutate(ctx, mutations)
}

// EditAnnotation stores what edit makes of the annotation that a series has at
// startTime, or of a blank one. edit runs again if another writer gets in between.
func (db *DB) EditAnnotation(ctx context.Context, id format.TSUID, startTime int64, edit func(*Annotation)) (Annotation, error) {
	blank := Annotation{TSUID: fmt.Sprintf("%X", string(id)), StartTime: startTime}
	if err := db.writable(ctx); err != nil {
		return blank, err
	}
	if startTime < 1 || blank.Start() > format.MaxTime {
		return blank, fmt.Errorf("%w: the start time %d is not Unix seconds or milliseconds from 1970 to 2106", ErrBadAnnotation, startTime)
	}
	if err := db.indexAnnotatedRow(ctx, id, blank.Start()); err != nil {
		return blank, err
	}
	const attempts = 10
	for range attempts {
		cells, err := db.annotationCells(ctx, id, blank.Start(), blank.Start())
		if err != nil {
			return blank, err
		}
		cell := placeAnnotation(blank, cells)
		edit(&cell.Annotation)
		value := cell.stockJSON()
		if len(value) > MaxAnnotationBytes {
			return blank, fmt.Errorf("%w: it is over the limit of %d bytes", ErrBadAnnotation, MaxAnnotationBytes)
		}
		swapped, err := db.data.CompareAndSet(ctx, []table.Swap{{
			Key: db.annotationRow(id, blank.Start()), Family: format.Family, Qualifier: cell.qualifier, Old: cell.value, New: value,
		}})
		if err == nil && swapped[0] {
			// HBase hides a cell that is stamped no later than the column's deletion.
			cells, err = db.annotationCells(ctx, id, blank.Start(), blank.Start())
		}
		if err != nil || swapped[0] && placeAnnotation(blank, cells).value != nil {
			return cell.Annotation, err
		}
	}
	return blank, errors.New("the annotation keeps changing, its cell holds something else, or it was deleted by a server whose clock is ahead")
}

// indexAnnotatedRow makes queries fetch a row that may have no point yet.
func (db *DB) indexAnnotatedRow(ctx context.Context, id format.TSUID, t int64) error {
	if id == "" {
		return nil
	}
	nearby, err := db.Select(ctx, Selector{Start: t - format.Day, End: t + format.Day, TSUIDs: []format.TSUID{id}, LabelsOnly: true})
	if err != nil || len(nearby.Series) == 0 {
		return err // An annotation must not bring a series into being.
	}
	entries := db.index.Builder()
	entries.AddHour(id, t)
	entries.AddDay(id, t)
	if err := entries.Write(ctx); err != nil {
		return err
	}
	return db.announceIndexChange(ctx)
}

// stockJSON is byte for byte what a TSD would store. To edit an annotation, a
// TSD compares the cell with its own encoding of it, and fails on any other.
func (a Annotation) stockJSON() []byte {
	text := "{"
	if a.TSUID != "" {
		text += `"tsuid":` + stockQuote(a.TSUID) + ","
	}
	custom := "null"
	if a.Custom != nil {
		var members []string
		for _, key := range slices.Sorted(maps.Keys(a.Custom)) {
			members = append(members, stockQuote(key)+":"+stockQuote(a.Custom[key]))
		}
		custom = "{" + strings.Join(members, ",") + "}"
	}
	return fmt.Appendf(nil, `%s"startTime":%d,"endTime":%d,"description":%s,"notes":%s,"custom":%s}`,
		text, a.StartTime, a.EndTime, stockQuote(a.Description), stockQuote(a.Notes), custom)
}

func stockQuote(text string) string {
	quoted := []byte{'"'}
	for _, r := range text {
		if short := strings.IndexRune("\"\\\b\f\n\r\t", r); short >= 0 {
			quoted = append(quoted, '\\', `"\bfnrt`[short])
		} else if r >= ' ' && r <= 0xffff {
			quoted = utf8.AppendRune(quoted, r)
		} else {
			for _, unit := range utf16.AppendRune(nil, r) {
				quoted = fmt.Appendf(quoted, `\u%04X`, unit)
			}
		}
	}
	return string(append(quoted, '"'))
}

// placeAnnotation finds the cell that holds note's instant, or picks a free one.
//
// Stock divides any start time that ends in 000 by 1000, even one in seconds,
// so two instants can claim one qualifier. We take stock's, where a TSD will
// look, and if that is taken the millisecond form, which stock never uses for
// a whole second.
func placeAnnotation(note Annotation, row []annotationCell) annotationCell {
	if i := slices.IndexFunc(row, func(cell annotationCell) bool { return cell.Start() == note.Start() }); i >= 0 {
		return row[i]
	}
	if seconds := note.Start() / 1000; note.Start()%1000 == 0 {
		if note.StartTime%1000 == 0 {
			seconds = note.StartTime / 1000
		}
		qualifier := binary.BigEndian.AppendUint16([]byte{annotationPrefix}, uint16(seconds%3600))
		if !slices.ContainsFunc(row, func(cell annotationCell) bool { return bytes.Equal(cell.qualifier, qualifier) }) {
			return annotationCell{Annotation: note, qualifier: qualifier}
		}
	}
	return annotationCell{Annotation: note, qualifier: binary.BigEndian.AppendUint32([]byte{annotationPrefix}, uint32(note.Start()%format.Hour))}
}
