package memory

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/promtsd/promtsd/storage/table"
)

// rows is one table, in key order.
type rows struct{ sorted []*row }

type row struct {
	key []byte
	// cells are the visible ones, in column order. Their bytes never change.
	cells []table.Cell
	// A marker hides the cells of its column or family whose timestamp is at or before its own.
	columnMarkers map[column]int64
	familyMarkers map[string]int64
}

type column struct{ family, qualifier string }

func (t *rows) search(key []byte) (int, bool) {
	return slices.BinarySearchFunc(t.sorted, key, func(r *row, key []byte) int { return bytes.Compare(r.key, key) })
}

// open returns a row, which it adds if need be.
func (t *rows) open(key []byte) *row {
	i, found := t.search(key)
	if !found {
		added := &row{key: bytes.Clone(key), columnMarkers: map[column]int64{}, familyMarkers: map[string]int64{}}
		t.sorted = slices.Insert(t.sorted, i, added)
	}
	return t.sorted[i]
}

// within returns the rows in a range.
func (t *rows) within(span table.Range) []*row {
	start, _ := t.search(span.Start)
	if len(span.Stop) == 0 {
		return t.sorted[start:]
	}
	stop, _ := t.search(span.Stop)
	return t.sorted[start:max(start, stop)]
}

func (t *rows) clone() *rows {
	copied := &rows{}
	for _, r := range t.sorted {
		clone := &row{r.key, slices.Clone(r.cells), maps.Clone(r.columnMarkers), maps.Clone(r.familyMarkers)}
		copied.sorted = append(copied.sorted, clone)
	}
	return copied
}

func (t *rows) dropMarkers() {
	t.sorted = slices.DeleteFunc(t.sorted, func(r *row) bool { return len(r.cells) == 0 })
	for _, r := range t.sorted {
		clear(r.columnMarkers)
		clear(r.familyMarkers)
	}
}

func (r *row) search(family string, qualifier []byte) (int, bool) {
	return slices.BinarySearchFunc(r.cells, qualifier, func(c table.Cell, qualifier []byte) int {
		return cmp.Or(cmp.Compare(c.Family, family), bytes.Compare(c.Qualifier, qualifier))
	})
}

// cell returns a column's cell, or a zero one.
func (r *row) cell(family string, qualifier []byte) table.Cell {
	i, found := r.search(family, qualifier)
	if !found {
		return table.Cell{}
	}
	return r.cells[i]
}

// hides reports whether a marker or a newer cell would keep a put from showing.
func (r *row) hides(c table.Cell) bool {
	marker := max(r.familyMarkers[c.Family], r.columnMarkers[column{c.Family, string(c.Qualifier)}])
	return c.Timestamp <= marker || c.Timestamp < r.cell(c.Family, c.Qualifier).Timestamp
}

func (r *row) put(c table.Cell) {
	c.Qualifier = bytes.Clone(c.Qualifier)
	c.Value = bytes.Clone(c.Value)
	i, found := r.search(c.Family, c.Qualifier)
	if found {
		r.cells[i] = c
	} else {
		r.cells = slices.Insert(r.cells, i, c)
	}
}

func (r *row) deleteColumn(marker table.Cell) {
	at := column{marker.Family, string(marker.Qualifier)}
	r.columnMarkers[at] = max(r.columnMarkers[at], marker.Timestamp)
	i, found := r.search(marker.Family, marker.Qualifier)
	if found && r.cells[i].Timestamp <= marker.Timestamp {
		r.cells = slices.Delete(r.cells, i, i+1)
	}
}

// deleteAll hides each family up to its newest cell, as the HBase back end does.
func (r *row) deleteAll() {
	for _, c := range r.cells {
		r.familyMarkers[c.Family] = max(r.familyMarkers[c.Family], c.Timestamp)
	}
	r.cells = nil
}

// read returns the cells that pass a filter.
func (r *row) read(filter table.Filter) table.Row {
	passed := table.Row{Key: r.key}
	for _, c := range r.cells {
		if c.Timestamp < filter.Since || filter.Family != "" && filter.Family != c.Family {
			continue
		}
		if filter.KeysOnly {
			c.Value = nil
		}
		passed.Cells = append(passed.Cells, c)
	}
	return passed
}
