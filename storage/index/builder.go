package index

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	cellBytes  = 1 << 20 // of members, before they are packed
	batchBytes = 2 << 20
	// A builder is Full with this many members.
	fullMembers = 1 << 18
)

// Builder gathers additions to the index.
type Builder struct {
	index   *Index
	sets    map[string]*[]string
	days    map[int64]bool
	members int
}

// Builder returns an empty builder.
func (x *Index) Builder() *Builder {
	return &Builder{index: x, sets: map[string]*[]string{}, days: map[int64]bool{}}
}

// add reports whether the member is the set's first in this builder.
func (b *Builder) add(row Row, member string) bool {
	set := b.sets[string(row)]
	if set == nil {
		set = new([]string)
		b.sets[string(row)] = set
	}
	*set = append(*set, member)
	b.members++
	return len(*set) == 1
}

func (b *Builder) addUID(row Row, uid uint64) bool {
	return b.add(row, string(binary.BigEndian.AppendUint64(nil, uid)))
}

// AddHour lists a series in the hour of t.
func (b *Builder) AddHour(id format.TSUID, t int64) {
	layout := b.index.layout
	b.add(HourSeries(t, layout.Metric(id)), string(id[layout.MetricWidth:]))
}

// AddDay lists a series, and its names, in the day of t.
func (b *Builder) AddDay(id format.TSUID, t int64) {
	layout := b.index.layout
	metric, tags := layout.Metric(id), string(id[layout.MetricWidth:])
	if b.add(DaySeries(t, metric), tags) && b.addUID(Metrics(t), metric) {
		b.days[t/format.Day] = true
	}
	for key, value := range layout.Tags(id) {
		if !b.add(TagSeries(t, metric, key, value), tags) {
			continue
		}
		for _, of := range [...]uint64{metric, AnyMetric} {
			if b.addUID(TagValues(t, of, key), value) {
				b.addUID(TagKeys(t, of), key)
			}
		}
	}
}

// Full reports that it is time to write, to bound the builder's memory.
func (b *Builder) Full() bool { return b.members >= fullMembers }

// Write stores the additions and empties the builder.
func (b *Builder) Write(ctx context.Context) error {
	if len(b.sets) == 0 {
		return nil
	}
	defer b.index.changes.Add(1)
	var batch []table.Mutation
	for day := range b.days {
		batch = append(batch, table.Mutation{Key: Row(daysRow), Put: []table.Cell{{Family: Family, Qualifier: dayPrefix(day * format.Day)}}})
	}
	size := 0
	rows := slices.Sorted(maps.Keys(b.sets))
	for i, row := range rows {
		members := *b.sets[row]
		slices.Sort(members)
		mutation := table.Mutation{Key: Row(row), Put: cells(slices.Compact(members))}
		for _, cell := range mutation.Put {
			size += len(row) + len(cell.Qualifier) + len(cell.Value)
		}
		if batch = append(batch, mutation); size >= batchBytes || i == len(rows)-1 {
			if err := b.index.rows.Mutate(ctx, batch); err != nil {
				return fmt.Errorf("write the index: %w", err)
			}
			batch, size = batch[:0], 0
		}
	}
	*b = *b.index.Builder()
	return nil
}

// cells packs sorted members. A qualifier is their count and their hash.
func cells(members []string) []table.Cell {
	var out []table.Cell
	for len(members) > 0 {
		count, size := 0, 0
		for ; count < len(members) && size < cellBytes; count++ {
			size += len(members[count])
		}
		value := format.AppendList(make([]byte, 0, size/2+16), members[:count])
		qualifier := binary.BigEndian.AppendUint64(binary.AppendUvarint(make([]byte, 0, 12), uint64(count)), xxhash.Sum64(value))
		out, members = append(out, table.Cell{Family: Family, Qualifier: qualifier, Value: value}), members[count:]
	}
	return out
}
