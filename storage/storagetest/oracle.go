package storagetest

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/translate"
)

// Entry is a point in a form that compares.
type Entry struct {
	T       int64
	Bits    uint64
	Kind    format.Kind
	Seconds bool
	Blob    string
	// Start is that of a delta. A counter's may be dropped where it tells nothing.
	Start format.Start
}

// EntryOf returns the entry of a point and its blob, if it has one.
func EntryOf(p format.Point, blob []byte) Entry {
	e := Entry{T: p.T, Bits: p.Bits, Kind: p.Kind, Seconds: p.Origin == format.Seconds}
	if p.Start.IsDelta() {
		e.Start = p.Start
	}
	if p.HasBlob() {
		e.Bits, e.Blob = 0, string(blob)
	}
	return e
}

// Contents is each series' entries in time order, by the series' labels as text.
type Contents map[string][]Entry

func (c Contents) add(ls labels.Labels, run *format.Run) {
	for _, p := range run.Points {
		c[ls.String()] = append(c[ls.String()], EntryOf(p, run.BlobOf(p)))
	}
}

// Read returns what a selector finds, through Load.
func Read(ctx context.Context, db *storage.DB, selector read.Selector) (Contents, error) {
	selection, err := db.Select(ctx, selector)
	if err != nil {
		return nil, err
	}
	loaded, err := selection.Load(ctx)
	if err != nil {
		return nil, err
	}
	contents := Contents{}
	var run format.Run
	for i, m := range selection.Series {
		if err := loaded[i].Decode(&run); err != nil {
			return nil, err
		}
		contents.add(m.Labels, &run)
	}
	return contents, nil
}

// oracle is what a database should hold: plain maps.
type oracle map[string]*oracleSeries

type oracleSeries struct {
	labels  labels.Labels
	entries map[entryKey]Entry
}

// entryKey is an instant, or one exemplar of it.
type entryKey struct {
	t        int64
	exemplar string
}

func (o oracle) write(ls labels.Labels, p format.Point, blob []byte) {
	s := o[ls.String()]
	if s == nil {
		s = &oracleSeries{ls, map[entryKey]Entry{}}
		o[ls.String()] = s
	}
	at := entryKey{t: p.T}
	if p.Kind == format.Exemplar {
		at.exemplar = "e" + string(blob)
	}
	s.entries[at] = EntryOf(p, blob)
}

func (o oracle) remove(selector read.Selector) {
	for _, s := range o {
		if translate.Matches(selector.Matchers, s.labels) {
			maps.DeleteFunc(s.entries, func(at entryKey, _ Entry) bool { return selector.Start <= at.t && at.t <= selector.End })
		}
	}
}

func (o oracle) read(selector read.Selector) Contents {
	contents := Contents{}
	for name, s := range o {
		if !translate.Matches(selector.Matchers, s.labels) {
			continue
		}
		for at, e := range s.entries {
			if selector.Start <= at.t && at.t <= selector.End && (e.Kind == format.Exemplar) == selector.Exemplars {
				contents[name] = append(contents[name], e)
			}
		}
		slices.SortFunc(contents[name], func(a, b Entry) int {
			return cmp.Or(cmp.Compare(a.T, b.T), cmp.Compare(a.Blob, b.Blob))
		})
	}
	return contents
}
