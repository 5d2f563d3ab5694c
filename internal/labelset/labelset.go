// Package labelset holds the labels of many series at once. A scrape's series
// share most of theirs, so each distinct label is kept once and has a number.
// Whoever checks or looks up labels can then do so once for each number.
//
// A Table belongs to one goroutine.
package labelset

import (
	"hash/maphash"
	"math/bits"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/internal/dense"
)

var nameSeed, valueSeed = maphash.MakeSeed(), maphash.MakeSeed()

// Label is a name and a value. Within a table, equal labels are one pointer.
type Label struct {
	Name, Value string
	// Hash is the same in every table, until the process ends.
	Hash uint64
	// Number is below the table's Len.
	Number uint32
}

// IsMetric reports whether the label holds the metric's name.
func (l *Label) IsMetric() bool { return l.Name == model.MetricNameLabel }

// Set is one series' labels, sorted by name.
type Set []*Label

// Metric returns the label of the metric's name, or nil.
func (s Set) Metric() *Label {
	for _, l := range s {
		if l.IsMetric() {
			return l
		}
	}
	return nil
}

// Hash is the same for equal sets of any tables.
func (s Set) Hash() (sum uint64) {
	for _, l := range s {
		sum += l.Hash
	}
	return sum
}

// Labels returns a copy in Prometheus's form.
func (s Set) Labels() labels.Labels {
	b := labels.NewScratchBuilder(len(s))
	for _, l := range s {
		b.Add(l.Name, l.Value)
	}
	return b.Labels()
}

// Table makes sets, one at a time: Add, Add, ..., End. Its labels and sets are
// valid until Reset, and their strings for ever. The zero value is empty.
type Table struct {
	labels  dense.List[Label]
	numbers dense.Index
	text    dense.Strings
	// members has every set, and from open on the one being made.
	members   []*Label
	open      int
	textBytes int
}

// Reset empties the table and keeps its memory.
func (t *Table) Reset() {
	t.labels.Clear()
	t.numbers.Clear()
	t.text.Forget()
	t.members = t.members[:0]
	t.open = 0
	t.textBytes = 0
}

// Len returns the number of distinct labels.
func (t *Table) Len() int { return int(t.labels.Len()) }

// Size returns the number of labels in all sets together.
func (t *Table) Size() int { return len(t.members) }

// TextBytes returns the length of the distinct labels' names and values.
func (t *Table) TextBytes() int { return t.textBytes }

// Add adds a copy of a label to the open set. An empty label is no label.
func (t *Table) Add(name, value string) {
	if value == "" {
		return
	}
	high, low := bits.Mul64(maphash.String(nameSeed, name), maphash.String(valueSeed, value))
	t.members = append(t.members, t.find(name, value, high^low))
}

func (t *Table) find(name, value string, hash uint64) *Label {
	for number := range t.numbers.Find(uint32(hash)) {
		if l := t.labels.At(*number); l.Name == name && l.Value == value {
			return l
		}
	}
	l, number := t.labels.Add()
	*l = Label{Name: t.text.Keep(name), Value: t.text.Keep(value), Hash: hash, Number: number}
	t.numbers.Add(uint32(hash), number)
	t.textBytes += len(name) + len(value)
	return l
}

// End closes the open set, and returns it.
func (t *Table) End() Set {
	set := Set(slices.Clip(t.members[t.open:]))
	t.open = len(t.members)
	for i := 1; i < len(set); i++ {
		if set[i-1].Name > set[i].Name {
			slices.SortFunc(set, func(a, b *Label) int { return strings.Compare(a.Name, b.Name) })
			break
		}
	}
	return set
}

// Of returns the set of labels in Prometheus's form.
func (t *Table) Of(ls labels.Labels) Set {
	ls.Range(func(l labels.Label) { t.Add(l.Name, l.Value) })
	return t.End()
}
