// Package uid keeps OpenTSDB's UID table: the numbers that stand for metric
// names, tag keys and tag values in row keys. Callers use real names, and this
// package is the one place that escapes them.
//
// A Table is safe for concurrent use, and beside stock TSDs and other adapters.
package uid

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"
	"golang.org/x/text/encoding/charmap"

	"github.com/promtsd/promtsd/internal/memlimit"
	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/translate"
)

// Kind is one of the three UID spaces.
type Kind uint8

// The UID spaces.
const (
	Metric Kind = iota
	TagKey
	TagValue
)

// Kinds lists the UID spaces.
var Kinds = [...]Kind{Metric, TagKey, TagValue}

// String returns OpenTSDB's word for the kind, which is also its qualifier.
func (k Kind) String() string { return [...]string{"metrics", "tagk", "tagv"}[k] }

// ParseKind is the inverse of String.
func ParseKind(word string) (Kind, bool) {
	for _, kind := range Kinds {
		if kind.String() == word {
			return kind, true
		}
	}
	return 0, false
}

// WidthSetting returns the opentsdb.conf key of the kind's width.
func (k Kind) WidthSetting() string {
	return "tsd.storage.uid.width." + strings.TrimSuffix(k.String(), "s")
}

// The table's families: a name's row holds its UID, and a UID's row its name.
const (
	ForwardFamily = "id"
	ReverseFamily = "name"
)

const counterRow = "\x00"

// Options describes a site's UIDs.
type Options struct {
	Layout        format.Layout
	Alphabet      translate.Alphabet
	RandomMetrics bool
	// Memory bounds the cache, by its share for names.
	Memory memlimit.Limit
}

// Table is the UID table behind a cache. Absence is never cached.
type Table struct {
	rows    table.Table
	options Options
	spaces  [len(Kinds)]space
	epoch   atomic.Uint64

	mismatch atomic.Pointer[error]
}

type space struct {
	ids       cache[string, uint64]
	names     cache[uint64, string]
	assigning *semaphore.Weighted
	used      atomic.Uint64 // the highest value that the counter is known to have had
}

// New returns the UID table stored in rows.
func New(rows table.Table, options Options) *Table {
	t := &Table{rows: rows, options: options}
	for kind := range t.spaces {
		s := &t.spaces[kind]
		s.assigning = semaphore.NewWeighted(1)
		// Each kind has a cache in either direction.
		limit := int(options.Memory.Names() * cachePercent[kind] / 100 / 2)
		s.ids.limit, s.ids.textBytes = limit, func(name string, _ uint64) int { return len(name) }
		s.names.limit, s.names.textBytes = limit, func(_ uint64, name string) int { return len(name) }
	}
	return t
}

// Width returns the size of the kind's UIDs.
func (t *Table) Width(kind Kind) int {
	l := t.options.Layout
	return [...]int{l.MetricWidth, l.TagKeyWidth, l.TagValueWidth}[kind]
}

// DropCaches forgets every mapping, since stock's tools can rename and delete.
func (t *Table) DropCaches() {
	for i := range t.spaces {
		t.spaces[i].ids.clear()
		t.spaces[i].names.clear()
	}
	t.epoch.Add(1)
}

// Epoch changes with DropCaches, for those who cache what they built from UIDs.
func (t *Table) Epoch() uint64 { return t.epoch.Load() }

// Fits reports whether a name, once escaped, is short enough for a row key.
func (t *Table) Fits(name string) bool {
	const mostGrowth = len("_x0000_")
	return len(name) <= table.MaxKeyBytes/mostGrowth || utf8.RuneCountInString(t.options.Alphabet.Escape(name)) <= table.MaxKeyBytes
}

// latin1 returns the row key for a stored name, or nil if it can have none.
func latin1(stored string) []byte {
	key, err := charmap.ISO8859_1.NewEncoder().Bytes([]byte(stored))
	if err != nil || len(key) == 0 || len(key) > table.MaxKeyBytes || stored == counterRow {
		return nil
	}
	return key
}

func (t *Table) realName(stored []byte) string {
	name, _ := charmap.ISO8859_1.NewDecoder().Bytes(stored) // every byte is valid Latin-1
	return t.options.Alphabet.Unescape(string(name))
}

// column returns a row's cell for one kind.
func column(row table.Row, kind Kind) []byte {
	for _, cell := range row.Cells {
		if string(cell.Qualifier) == kind.String() {
			return cell.Value
		}
	}
	return nil
}

// Cached returns a name's UID if it is in memory, or else 0.
func (t *Table) Cached(kind Kind, name string) uint64 { return t.spaces[kind].ids.get(name) }

// Lookup returns each name's UID, or 0 if it has none.
func (t *Table) Lookup(ctx context.Context, kind Kind, names []string) ([]uint64, error) {
	return t.spaces[kind].ids.fetch(names, func(missing []string) ([]uint64, error) {
		return t.readIDs(ctx, kind, missing)
	}, strings.Clone)
}

func (t *Table) readIDs(ctx context.Context, kind Kind, names []string) ([]uint64, error) {
	type spelling struct {
		name    int
		escaped bool
	}
	var keys [][]byte
	var spellings []spelling
	ask := func(stored string, s spelling) {
		if key := latin1(stored); key != nil {
			keys, spellings = append(keys, key), append(spellings, s)
		}
	}
	for i, name := range names {
		if !utf8.ValidString(name) {
			continue
		}
		stored := t.options.Alphabet.Escape(name)
		ask(stored, spelling{i, true})
		// A TSD with a wider alphabet than ours stores the name as it is.
		if stored != name && t.options.Alphabet.Unescape(name) == name {
			ask(name, spelling{i, false})
		}
	}
	ids := make([]uint64, len(names))
	err := t.rows.Get(ctx, keys, table.Filter{Family: ForwardFamily}, func(i int, row table.Row) error {
		value, s := column(row, kind), spellings[i]
		if len(value) > 0 && len(value) != t.Width(kind) {
			return fmt.Errorf("%q has a UID of %d bytes, but %s is %d", names[s.name], len(value), kind.WidthSetting(), t.Width(kind))
		}
		if len(value) > 0 && (s.escaped || ids[s.name] == 0) {
			ids[s.name] = format.UID(value)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("look up %s UIDs: %w", kind, err)
	}
	return ids, nil
}

// Names returns each UID's name, or "" if it has none.
func (t *Table) Names(ctx context.Context, kind Kind, ids []uint64) ([]string, error) {
	return t.spaces[kind].names.fetch(ids, func(missing []uint64) ([]string, error) {
		keys := make([][]byte, len(missing))
		for i, id := range missing {
			keys[i] = format.AppendUID(nil, id, t.Width(kind))
		}
		names := make([]string, len(missing))
		err := t.rows.Get(ctx, keys, table.Filter{Family: ReverseFamily}, func(i int, row table.Row) error {
			names[i] = t.realName(column(row, kind))
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("look up %s names: %w", kind, err)
		}
		return names, nil
	}, func(id uint64) uint64 { return id })
}

// Search visits the names that begin with prefix, in the byte order of their
// stored forms, until visit returns false.
func (t *Table) Search(ctx context.Context, kind Kind, prefix string, visit func(name string, id uint64) bool) error {
	// Only the start of a name that is plain in any spelling can narrow the scan.
	plain := prefix
	if i := strings.IndexFunc(prefix, func(r rune) bool { return t.options.Alphabet.Escape(string(r)) != string(r) }); i >= 0 {
		plain = prefix[:i]
	}
	plain, _, _ = strings.Cut(plain, "_x")
	ranges := []table.Range{table.Prefix(latin1(plain))}
	err := t.rows.Scan(ctx, ranges, table.Filter{Family: ForwardFamily}, func(row table.Row) error {
		value := column(row, kind)
		if len(value) == 0 || string(row.Key) == counterRow {
			return nil
		}
		if name := t.realName(row.Key); strings.HasPrefix(name, prefix) && !visit(name, format.UID(value)) {
			return table.ErrEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, table.ErrEnough) {
		return fmt.Errorf("search %s names: %w", kind, err)
	}
	return nil
}

// StoredWidths returns the width of the first UID of each kind among the
// table's first rows, or 0 where it finds none.
func StoredWidths(ctx context.Context, rows table.Table) (widths [len(Kinds)]int, err error) {
	const mostRows = 20_000
	seen := 0
	err = rows.Scan(ctx, []table.Range{{}}, table.Filter{Family: ReverseFamily, KeysOnly: true}, func(row table.Row) error {
		for _, cell := range row.Cells {
			if kind, ok := ParseKind(string(cell.Qualifier)); ok && widths[kind] == 0 {
				widths[kind] = len(row.Key)
			}
		}
		if seen++; seen == mostRows || !slices.Contains(widths[:], 0) {
			return table.ErrEnough
		}
		return nil
	})
	if errors.Is(err, table.ErrEnough) {
		err = nil
	}
	return widths, err
}

// Usage says how full a UID space is.
type Usage struct {
	Kind           Kind
	Width          int
	Used, Capacity uint64
	// Random UIDs are not counted, so Used leaves them out.
	Random bool
}

// Usage reads the counters. One that has gone down stops Assign for good.
func (t *Table) Usage(ctx context.Context) ([]Usage, error) {
	var floors, counters [len(Kinds)]uint64
	for _, kind := range Kinds {
		floors[kind] = t.spaces[kind].used.Load()
	}
	err := t.rows.Get(ctx, [][]byte{[]byte(counterRow)}, table.Filter{Family: ForwardFamily}, func(_ int, row table.Row) error {
		for _, kind := range Kinds {
			if value := column(row, kind); len(value) == 8 {
				counters[kind] = binary.BigEndian.Uint64(value)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the UID counters: %w", err)
	}
	usage := make([]Usage, len(Kinds))
	for i, kind := range Kinds {
		t.observe(kind, counters[kind], floors[kind])
		usage[i] = t.LastUsage(kind)
	}
	return usage, nil
}

// LastUsage is Usage as last seen, without a read.
func (t *Table) LastUsage(kind Kind) Usage {
	capacity := min(uint64(math.MaxUint64)>>(64-8*t.Width(kind)), math.MaxInt64)
	return Usage{
		Kind: kind, Width: t.Width(kind), Capacity: capacity,
		Used:   min(t.spaces[kind].used.Load(), capacity),
		Random: kind == Metric && t.options.RandomMetrics,
	}
}

// Matching returns the sorted UIDs of all names that accepts. It reads every name.
func (t *Table) Matching(ctx context.Context, kind Kind, accepts func(name string) bool) ([]uint64, error) {
	var ids []uint64
	err := t.Search(ctx, kind, "", func(name string, id uint64) bool {
		if accepts(name) {
			ids = append(ids, id)
		}
		return true
	})
	return sets.Sorted(ids), err
}
