package index

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	cellBytes = 1 << 20 // of members, before they are packed
	// A builder is Full with this many members, or once its cells may take this many bytes.
	fullMembers, fullBytes = 1 << 17, 32 << 20
	// rowBytes is what a row takes on its way to the store, besides its members.
	rowBytes = 200
)

// Builder gathers additions to the index. They should come by metric, since it
// packs a metric's when the next one begins.
type Builder struct {
	index *Index
	// hours and days hold the series of this metric.
	metric         uint64
	hours, days    []listing
	members, bytes int
	// periods has the hours and days of these lists. Each brings rows of its own.
	periods map[period]bool

	// names holds UIDs by row, for the rows that metrics may share.
	names     map[string][]uint64
	daysInUse map[int64]bool
	batch     []table.Mutation

	// The rest is scratch space.
	postings     postings
	series, some []string
	packed       []byte
}

// listing is a series, as the tags of its TSUID, in an hour or a day.
type listing struct {
	start int64
	tags  string
}

type period struct {
	start int64
	isDay bool
}

var builders = sync.Pool{New: func() any {
	return &Builder{names: map[string][]uint64{}, daysInUse: map[int64]bool{}, periods: map[period]bool{}}
}}

// Builder returns an empty builder.
func (x *Index) Builder() *Builder {
	b := builders.Get().(*Builder)
	b.index = x
	return b
}

// Release lets a later builder have this one's memory.
func (b *Builder) Release() {
	if b.members == 0 {
		b.index = nil
		builders.Put(b)
	}
}

func (b *Builder) add(list *[]listing, id format.TSUID, p period, rows int) {
	layout := &b.index.layout
	if metric := layout.Metric(id); metric != b.metric {
		b.pack()
		b.metric = metric
	}
	last := len(*list) - 1
	continuesPeriod := last >= 0 && (*list)[last].start == p.start // This spares most look-ups.
	if !continuesPeriod && !b.periods[p] {
		b.periods[p] = true
		b.bytes += rows * rowBytes
	}
	*list = append(*list, listing{p.start, string(id[layout.MetricWidth:])})
	b.members++
	b.bytes += len(id)
}

// AddHour lists a series in the hour of t.
func (b *Builder) AddHour(id format.TSUID, t int64) {
	b.add(&b.hours, id, period{start: format.Base(t)}, 1)
}

// AddDay lists a series, and its names, in the day of t.
func (b *Builder) AddDay(id format.TSUID, t int64) {
	const rowsOfMetric, rowsOfTag = 5, 4
	tags := len(id) / b.index.layout.TagWidth()
	b.add(&b.days, id, period{start: format.DayStart(t), isDay: true}, rowsOfMetric+rowsOfTag*tags)
	b.bytes += len(id) * tags // It is listed under each tag too.
}

// Full reports that it is time to write, to bound the builder's memory.
func (b *Builder) Full() bool { return b.members >= fullMembers || b.bytes >= fullBytes }

// Write stores the additions and empties the builder.
func (b *Builder) Write(ctx context.Context) error {
	if b.members == 0 {
		return nil
	}
	defer b.index.changes.Add(1)
	b.pack()
	for day := range b.daysInUse {
		b.put(Row(daysRow), []table.Cell{{Family: Family, Qualifier: dayPrefix(day)}})
	}
	for row, uids := range b.names {
		b.put(Row(row), b.uidCells(sets.Sorted(uids)))
	}
	now := b.index.now().UnixMilli()
	for _, m := range b.batch {
		for i := range m.Put {
			m.Put[i].Timestamp = now
		}
	}
	err := b.index.rows.Mutate(ctx, b.batch)
	clear(b.names)
	clear(b.daysInUse)
	clear(b.batch)
	b.batch = b.batch[:0]
	b.members, b.bytes = 0, 0
	if err != nil {
		return fmt.Errorf("write the index: %w", err)
	}
	return nil
}

// pack turns the metric's listings into cells.
func (b *Builder) pack() {
	b.eachPeriod(b.hours, func(hour int64, series []string) { b.put(HourSeries(hour, b.metric), b.cells(series)) })
	b.eachPeriod(b.days, b.putDay)
	b.hours, b.days = b.hours[:0], b.days[:0]
	clear(b.periods)
}

// eachPeriod visits the sorted series of each hour or day in a list.
func (b *Builder) eachPeriod(list []listing, visit func(start int64, series []string)) {
	byStart := func(a, b listing) int { return cmp.Compare(a.start, b.start) }
	if !slices.IsSortedFunc(list, byStart) {
		slices.SortStableFunc(list, byStart)
	}
	for i, l := range list {
		b.series = append(b.series, l.tags)
		if i+1 == len(list) || list[i+1].start != l.start {
			visit(l.start, sets.Sorted(b.series))
			b.series = b.series[:0]
		}
	}
}

func (b *Builder) addNames(row Row, uids ...uint64) {
	b.names[string(row)] = append(b.names[string(row)], uids...)
}

// putDay adds the metric's sets of series in a day, and their names.
func (b *Builder) putDay(day int64, series []string) {
	metric := b.metric
	all := b.cells(series)
	b.put(DaySeries(day, metric), all)
	b.addNames(Metrics(day), metric)
	b.daysInUse[day] = true
	putSome := func(row Row, positions []uint32) {
		b.some = b.some[:0]
		for _, position := range positions {
			b.some = append(b.some, series[position])
		}
		b.put(row, b.cells(b.some))
	}
	lists := b.postings.of(b.index.layout, series)
	var rare []uint32
	var values []uint64
	for i, list := range lists {
		switch {
		case len(list.positions) < commonTag:
			rare = append(rare, list.positions...)
		case len(list.positions) == len(series):
			b.put(tagSeries(day, metric, list.key, list.value), all)
		default:
			putSome(tagSeries(day, metric, list.key, list.value), list.positions)
		}
		keyEnds := i+1 == len(lists) || lists[i+1].key != list.key
		groupEnds := keyEnds || lists[i+1].value/groupValues != list.value/groupValues
		if groupEnds {
			b.addNames(tagMetrics(day, list.key, list.value), metric)
		}
		if groupEnds && len(rare) > 0 {
			putSome(rareTagSeries(day, metric, list.key, list.value), sets.Sorted(rare))
			rare = rare[:0]
		}
		values = append(values, list.value)
		if keyEnds {
			for _, owner := range [...]uint64{metric, AnyMetric} {
				b.addNames(TagValues(day, owner, list.key), values...)
				b.addNames(TagKeys(day, owner), list.key)
			}
			values = values[:0]
		}
	}
}

func (b *Builder) put(row Row, cells []table.Cell) {
	b.batch = append(b.batch, table.Mutation{Key: row, Put: cells})
}

func (b *Builder) uidCells(uids []uint64) []table.Cell {
	joined := make([]byte, 0, 8*len(uids))
	for _, uid := range uids {
		joined = binary.BigEndian.AppendUint64(joined, uid)
	}
	b.some = b.some[:0]
	for text := string(joined); text != ""; text = text[8:] {
		b.some = append(b.some, text[:8])
	}
	return b.cells(b.some)
}

// cells packs sorted members. A qualifier is their count and their hash.
func (b *Builder) cells(members []string) []table.Cell {
	var out []table.Cell
	for len(members) > 0 {
		count, size := 0, 0
		for ; count < len(members) && size < cellBytes; count++ {
			size += len(members[count])
		}
		b.packed = format.AppendList(b.packed[:0], members[:count])
		value := slices.Clone(b.packed)
		qualifier := binary.AppendUvarint(make([]byte, 0, 12), uint64(count))
		qualifier = binary.BigEndian.AppendUint64(qualifier, xxhash.Sum64(value))
		out = append(out, table.Cell{Family: Family, Qualifier: qualifier, Value: value})
		members = members[count:]
	}
	return out
}
