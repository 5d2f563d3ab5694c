package simulation

import (
	"bytes"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/translate"
)

// The model of a stock TSD puts one cell for each point, and compacts a row by a
// put and then a delete. The store's clock stamps all of it.

var layout = format.Layout{MetricWidth: 3, TagKeyWidth: 3, TagValueWidth: 3}

func (s *site) rowKey(at sampleKey) []byte {
	layout := s.adapters[0].Layout()
	uids := uid.New(s.store.Table("tsdb-uid"), uid.Options{Layout: layout, Alphabet: translate.NewAlphabet("")})
	var id []byte
	for kind, name := range []string{s.labels[at.series].Get("__name__"), "host", s.labels[at.series].Get("host")} {
		ids, err := uids.Assign(s.t.Context(), uid.Kind(kind), []string{name})
		s.must(err)
		id = format.AppendUID(id, ids[0], uids.Width(uid.Kind(kind)))
	}
	return layout.RowKey(nil, format.TSUID(id), at.t)
}

func stockCell(points []format.Point) table.Cell {
	cell, split := format.AppendStockCell(nil, points, format.Base(points[0].T))
	return table.Cell{Family: format.Family, Qualifier: cell[:split], Value: cell[split:]}
}

// tsdWrites adds an instant that nobody has written or deleted. A TSD's own
// correction would leave two values with no help from promtsd.
func (s *site) tsdWrites(at sampleKey) {
	deleted := slices.ContainsFunc(s.deleted, func(d deletion) bool { return d.covers(at) })
	if s.oracle.outcomes[at] != nil || deleted {
		return
	}
	s.values++
	point := secondsPoint(at.t, s.values)
	request := s.oracle.begin()
	s.oracle.propose(request, at, storagetest.EntryOf(point, nil))
	s.mutate(table.Mutation{Key: s.rowKey(at), Put: []table.Cell{stockCell([]format.Point{point})}})
	s.oracle.end(request, true)
	s.written = append(s.written, at)
	s.note("the TSD wrote %v at %v", s.values, at)
}

func (s *site) mutate(m table.Mutation) {
	s.must(s.store.Table("tsdb").Mutate(s.t.Context(), []table.Mutation{m}))
}

// decodeRow returns a row's points, of which two may share an instant.
func (s *site) decodeRow(row table.Row) *format.Run {
	_, base, _ := layout.ParseKey(nil, row.Key)
	var run format.Run
	for _, cell := range row.Cells {
		s.must(run.DecodeCell(cell.Qualifier, cell.Value, base))
	}
	return &run
}

// tsdCompacts makes one cell of a row. Like stock, it leaves one that holds an instant twice.
func (s *site) tsdCompacts(key []byte) {
	s.must(s.store.Table("tsdb").Get(s.t.Context(), [][]byte{key}, table.Filter{}, func(_ int, row table.Row) error {
		run := s.decodeRow(row)
		count := len(run.Points)
		points := run.Settle(run.Points)
		if len(row.Cells) == 1 || len(points) < count {
			return nil
		}
		merged, sources := stockCell(points), table.Mutation{Key: key}
		for _, cell := range row.Cells {
			if !bytes.Equal(cell.Qualifier, merged.Qualifier) {
				sources.Delete = append(sources.Delete, table.Cell{Family: format.Family, Qualifier: cell.Qualifier})
			}
		}
		s.mutate(table.Mutation{Key: key, Put: []table.Cell{merged}})
		s.mutate(sources)
		s.note("the TSD compacted %X", key)
		return nil
	}))
}

// requireReadableByTSD checks that stock's table alone gives each instant one
// value, and has every sample that stock can hold.
func (s *site) requireReadableByTSD() {
	if s.form == embeddedStore {
		return
	}
	inStock := map[string][]int64{}
	s.must(s.store.Table("tsdb").Scan(s.t.Context(), []table.Range{{}}, table.Filter{}, func(row table.Row) error {
		values := map[int64]format.Point{}
		for _, p := range s.decodeRow(row).Points {
			other, twice := values[p.T]
			require.False(s.t, twice && other != p, "row %X holds two values at %d", row.Key, p.T)
			values[p.T] = p
			inStock[string(row.Key)] = append(inStock[string(row.Key)], p.T)
		}
		return nil
	}))
	contents, err := storagetest.Read(s.t.Context(), s.adapters[0].DB, read.Selector{
		Start: s.retainedFrom() + format.Hour, End: format.MaxTime,
	})
	s.must(err)
	for series, ls := range s.labels {
		for _, e := range contents[ls.String()] {
			if format.FitsStock(format.Point{T: e.T, Bits: e.Bits, Kind: e.Kind}) {
				require.Contains(s.t, inStock[string(s.rowKey(sampleKey{series, e.T}))], e.T)
			}
		}
	}
}
