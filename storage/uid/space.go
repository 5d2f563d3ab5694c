package uid

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/translate"
)

// space is the mappings of one kind, in both directions, behind their caches.
type space struct {
	rows     table.Table
	kind     Kind
	width    int
	alphabet translate.Alphabet
	ids      cache[string, uint64]
	names    cache[uint64, string]
}

func newSpace(rows table.Table, kind Kind, options Options) *space {
	// The two directions share the kind's memory.
	limit := int(options.Memory.Names() * cachePercent[kind] / 100 / 2)
	return &space{
		rows:     rows,
		kind:     kind,
		width:    kind.widthIn(options.Layout),
		alphabet: options.Alphabet,
		ids:      cache[string, uint64]{limit: limit, textBytes: func(name string, _ uint64) int { return len(name) }},
		names:    cache[uint64, string]{limit: limit, textBytes: func(_ uint64, name string) int { return len(name) }},
	}
}

// remember caches a mapping that has just been stored.
func (s *space) remember(name string, id uint64) {
	s.ids.put(name, id)
	s.names.put(id, name)
}

func (s *space) lookupIDs(ctx context.Context, names []string) ([]uint64, error) {
	read := func(missing []string) ([]uint64, error) { return s.readIDs(ctx, missing) }
	return s.ids.fetch(names, read, strings.Clone)
}

func (s *space) lookupNames(ctx context.Context, ids []uint64) ([]string, error) {
	read := func(missing []uint64) ([]string, error) { return s.readNames(ctx, missing) }
	return s.names.fetch(ids, read, func(id uint64) uint64 { return id })
}

// spelling is one way in which a name may be stored. The escaped one wins if both are.
type spelling struct {
	nameIndex int
	escaped   bool
}

func (s *space) readIDs(ctx context.Context, names []string) ([]uint64, error) {
	var keys [][]byte
	var spellings []spelling
	ask := func(stored string, as spelling) {
		if key := latin1(stored); key != nil {
			keys = append(keys, key)
			spellings = append(spellings, as)
		}
	}
	for i, name := range names {
		if !utf8.ValidString(name) {
			continue
		}
		stored := s.alphabet.Escape(name)
		ask(stored, spelling{nameIndex: i, escaped: true})
		// A TSD with a wider alphabet than ours stores the name as it is.
		if stored != name && s.alphabet.Unescape(name) == name {
			ask(name, spelling{nameIndex: i})
		}
	}
	ids := make([]uint64, len(names))
	err := s.rows.Get(ctx, keys, table.Filter{Family: ForwardFamily}, func(i int, row table.Row) error {
		value := column(row, s.kind)
		if len(value) == 0 {
			return nil
		}
		found := spellings[i]
		if len(value) != s.width {
			return fmt.Errorf("%q has a UID of %d bytes, but %s is %d",
				names[found.nameIndex], len(value), s.kind.WidthSetting(), s.width)
		}
		if found.escaped || ids[found.nameIndex] == 0 {
			ids[found.nameIndex] = format.UID(value)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("look up %s UIDs: %w", s.kind, err)
	}
	return ids, nil
}

func (s *space) readNames(ctx context.Context, ids []uint64) ([]string, error) {
	names := make([]string, len(ids))
	err := s.eachStoredName(ctx, ids, func(i int, stored []byte) { names[i] = s.realName(stored) })
	return names, err
}

// checksums reads past the cache, and leaves out the UIDs that have no name.
func (s *space) checksums(ctx context.Context, ids []uint64) (map[uint64]uint32, error) {
	sums := map[uint64]uint32{}
	err := s.eachStoredName(ctx, ids, func(i int, stored []byte) { sums[ids[i]] = crc32.ChecksumIEEE(stored) })
	return sums, err
}

// eachStoredName reads the rows of the UIDs, and visits those that have a name.
func (s *space) eachStoredName(ctx context.Context, ids []uint64, visit func(i int, stored []byte)) error {
	keys := make([][]byte, len(ids))
	for i, id := range ids {
		keys[i] = format.AppendUID(nil, id, s.width)
	}
	err := s.rows.Get(ctx, keys, table.Filter{Family: ReverseFamily}, func(i int, row table.Row) error {
		if stored := column(row, s.kind); len(stored) > 0 {
			visit(i, stored)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("look up %s names: %w", s.kind, err)
	}
	return nil
}

func (s *space) search(ctx context.Context, prefix string, visit func(name string, id uint64) bool) error {
	// Only the start of a name that is plain in any spelling can narrow the scan.
	plain := prefix
	needsEscape := func(r rune) bool { return s.alphabet.Escape(string(r)) != string(r) }
	if i := strings.IndexFunc(prefix, needsEscape); i >= 0 {
		plain = prefix[:i]
	}
	plain, _, _ = strings.Cut(plain, "_x")
	ranges := []table.Range{table.Prefix(latin1(plain))}
	err := s.rows.Scan(ctx, ranges, table.Filter{Family: ForwardFamily}, func(row table.Row) error {
		value := column(row, s.kind)
		if len(value) == 0 || string(row.Key) == counterRow {
			return nil
		}
		name := s.realName(row.Key)
		if !strings.HasPrefix(name, prefix) {
			return nil
		}
		if more := visit(name, format.UID(value)); !more {
			return table.ErrEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, table.ErrEnough) {
		return fmt.Errorf("search %s names: %w", s.kind, err)
	}
	return nil
}

// latin1 returns the row key for a stored name, or nil if it can have none.
func latin1(stored string) []byte {
	key, err := charmap.ISO8859_1.NewEncoder().Bytes([]byte(stored))
	if err != nil || len(key) == 0 || len(key) > table.MaxKeyBytes || stored == counterRow {
		return nil
	}
	return key
}

func (s *space) realName(stored []byte) string {
	name, _ := charmap.ISO8859_1.NewDecoder().Bytes(stored) // every byte is valid Latin-1
	return s.alphabet.Unescape(string(name))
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
