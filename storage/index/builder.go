package index

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/promtsd/promtsd/storage/dense"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	cellBytes  = 1 << 20 // of members, before they are packed
	batchBytes = 2 << 20
	// A builder is Full with this many members.
	fullMembers = 1 << 17
)

// Builder gathers additions to the index.
type Builder struct {
	index *Index
	// hours and days hold series as the tags of their TSUIDs.
	hours, days map[period][]string
	members     int

	batch     []table.Mutation
	batchSize int
}

// period is one metric's hour or day.
type period struct {
	start  int64
	metric uint64
}

// Builder returns an empty builder.
func (x *Index) Builder() *Builder {
	return &Builder{index: x, hours: map[period][]string{}, days: map[period][]string{}}
}

func (b *Builder) add(sets map[period][]string, id format.TSUID, start int64) {
	layout := b.index.layout
	of := period{start, layout.Metric(id)}
	sets[of] = append(sets[of], string(id[layout.MetricWidth:]))
	b.members++
}

// AddHour lists a series in the hour of t.
func (b *Builder) AddHour(id format.TSUID, t int64) { b.add(b.hours, id, format.Base(t)) }

// AddDay lists a series, and its names, in the day of t.
func (b *Builder) AddDay(id format.TSUID, t int64) { b.add(b.days, id, t-t%format.Day) }

// Full reports that it is time to write, to bound the builder's memory.
func (b *Builder) Full() bool { return b.members >= fullMembers }

// Write stores the additions and empties the builder.
func (b *Builder) Write(ctx context.Context) error {
	if b.members == 0 {
		return nil
	}
	defer b.index.changes.Add(1)
	for of, series := range b.hours {
		b.put(HourSeries(of.start, of.metric), cells(dense.Set(series)))
		if err := b.send(ctx, batchBytes); err != nil {
			return err
		}
	}
	names, days := map[string][]uint64{}, map[int64]bool{}
	var postings postings
	for of, series := range b.days {
		if !days[of.start] {
			days[of.start] = true
			b.put(Row(daysRow), []table.Cell{{Family: Family, Qualifier: dayPrefix(of.start)}})
		}
		b.putDay(of, dense.Set(series), &postings, func(row Row, uids ...uint64) { names[string(row)] = append(names[string(row)], uids...) })
		if err := b.send(ctx, batchBytes); err != nil {
			return err
		}
	}
	for row, uids := range names {
		b.put(Row(row), uidCells(dense.Set(uids)))
		if err := b.send(ctx, batchBytes); err != nil {
			return err
		}
	}
	err := b.send(ctx, 1)
	*b = *b.index.Builder()
	return err
}

// putDay adds a metric's sets of series, and tells addNames of their names.
func (b *Builder) putDay(of period, series []string, postings *postings, addNames func(row Row, uids ...uint64)) {
	day, metric, all := of.start, of.metric, cells(series)
	b.put(DaySeries(day, metric), all)
	addNames(Metrics(day), metric)
	var members []string
	putSome := func(row Row, places []uint32) {
		members = members[:0]
		for _, place := range places {
			members = append(members, series[place])
		}
		b.put(row, cells(members))
	}
	lists := postings.of(b.index.layout, series)
	var rare []uint32
	var values []uint64
	for i, list := range lists {
		switch {
		case len(list.places) < commonTag:
			rare = append(rare, list.places...)
		case len(list.places) == len(series):
			b.put(tagSeries(day, metric, list.key, list.value), all)
		default:
			putSome(tagSeries(day, metric, list.key, list.value), list.places)
		}
		keyEnds := i+1 == len(lists) || lists[i+1].key != list.key
		if len(rare) > 0 && (keyEnds || lists[i+1].value/groupValues != list.value/groupValues) {
			putSome(rareTagSeries(day, metric, list.key, list.value), dense.Set(rare))
			rare = rare[:0]
		}
		if values = append(values, list.value); keyEnds {
			for _, owner := range [...]uint64{metric, AnyMetric} {
				addNames(TagValues(day, owner, list.key), values...)
				addNames(TagKeys(day, owner), list.key)
			}
			values = values[:0]
		}
	}
}

func (b *Builder) put(row Row, cells []table.Cell) {
	b.batch = append(b.batch, table.Mutation{Key: row, Put: cells})
	for _, cell := range cells {
		b.batchSize += len(row) + len(cell.Qualifier) + len(cell.Value)
	}
}

// send writes the batch if it has at least so many bytes.
func (b *Builder) send(ctx context.Context, least int) error {
	if b.batchSize < least {
		return nil
	}
	if err := b.index.rows.Mutate(ctx, b.batch); err != nil {
		return fmt.Errorf("write the index: %w", err)
	}
	b.batch, b.batchSize = b.batch[:0], 0
	return nil
}

func uidCells(uids []uint64) []table.Cell {
	var joined []byte
	for _, uid := range uids {
		joined = binary.BigEndian.AppendUint64(joined, uid)
	}
	text, members := string(joined), make([]string, len(uids))
	for i := range members {
		members[i] = text[8*i : 8*i+8]
	}
	return cells(members)
}

// cells packs sorted members. A qualifier is their count and their hash.
func cells(members []string) []table.Cell {
	var out []table.Cell
	for len(members) > 0 {
		count, size := 0, 0
		for ; count < len(members) && size < cellBytes; count++ {
			size += len(members[count])
		}
		value := format.AppendList(make([]byte, 0, size/4+64), members[:count])
		qualifier := binary.BigEndian.AppendUint64(binary.AppendUvarint(make([]byte, 0, 12), uint64(count)), xxhash.Sum64(value))
		out, members = append(out, table.Cell{Family: Family, Qualifier: qualifier, Value: value}), members[count:]
	}
	return out
}
