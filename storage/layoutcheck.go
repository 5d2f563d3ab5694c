package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// mostSaltBuckets bounds the scans of one query.
const mostSaltBuckets = 1 << 16

// checkLayout compares a schema with the tables that were there before us.
// Stock records neither UID widths nor salt, and wrong ones misread every row.
func (db *DB) checkLayout(ctx context.Context, s schema) error {
	hasUIDs, err := db.store.Exists(ctx, s.UIDTable)
	if err != nil {
		return err
	}
	if hasUIDs {
		widths, err := uid.StoredWidths(ctx, db.store.Table(s.UIDTable))
		if err != nil {
			return wrap("read table "+s.UIDTable, err)
		}
		for kind, width := range widths {
			if asked := s.widths()[kind]; width != 0 && width != asked {
				return fmt.Errorf("table %s has %s UIDs of %d bytes, not %d: set %s = %d in the file of --opentsdb.config",
					s.UIDTable, uid.Kind(kind), width, asked, uid.Kind(kind).WidthSetting(), width)
			}
		}
	}
	if !s.Foreign {
		return nil
	}
	keys, err := db.sampleKeys(ctx, s.Layout)
	switch {
	case err != nil && strings.Contains(err.Error(), "NoSuchColumnFamily"):
		return fmt.Errorf("table %s (--hbase.table) is not an OpenTSDB data table: it has no column family %q", db.options.DataTable, format.Family)
	case err != nil:
		return wrap("read table "+db.options.DataTable, err)
	case !hasUIDs && (len(keys) > 0 || db.options.ReadOnly):
		return fmt.Errorf("table %s exists but %s does not: set tsd.storage.hbase.uid_table in the file of --opentsdb.config", db.options.DataTable, s.UIDTable)
	case len(keys) == 0:
		return nil
	case mostlyFit(s.Layout, keys):
		uids := uid.New(db.store.Table(s.UIDTable), uid.Options{Layout: s.Layout, RandomMetrics: s.RandomMetrics})
		return db.explainMismatch(&s, uidsOfKeys(s.Layout, keys).checkMost(ctx, uids))
	}
	problem := fmt.Sprintf("the row keys of table %s do not fit %s = %d", db.options.DataTable, saltWidthSetting, s.SaltWidth)
	if s.SaltWidth > 0 {
		problem += fmt.Sprintf(" and %s = %d", saltBucketsSetting, s.SaltBuckets)
	}
	likely, found := likelySalt(s.Layout, keys)
	switch {
	case !found:
		return fmt.Errorf("%s with UID widths %v: pass the site's own opentsdb.conf as --opentsdb.config", problem, s.widths())
	case likely.SaltWidth == 0:
		return fmt.Errorf("%s: likely %s = 0, in the file of --opentsdb.config", problem, saltWidthSetting)
	}
	return fmt.Errorf("%s: likely %s = %d and %s = %d, in the file of --opentsdb.config",
		problem, saltWidthSetting, likely.SaltWidth, saltBucketsSetting, likely.SaltBuckets)
}

// sampleKeys returns keys of rows with points from all over the data table. The
// first rows alone would share one salt.
func (db *DB) sampleKeys(ctx context.Context, layout format.Layout) ([][]byte, error) {
	const stops, rowsPerStop = 40, 16
	var keys [][]byte
	for _, leap := range []int{1, max(2, layout.SaltWidth)} {
		var start []byte
		for range stops {
			taken := 0
			err := db.data.Scan(ctx, []table.Range{{Start: start}}, table.Filter{Family: format.Family, KeysOnly: true}, func(row table.Row) error {
				if holdsPoints(row) {
					keys, taken = append(keys, bytes.Clone(row.Key)), taken+1
				}
				if taken == rowsPerStop {
					return table.ErrEnough
				}
				return nil
			})
			if err == nil {
				break
			} else if !errors.Is(err, table.ErrEnough) {
				return nil, err
			}
			last := keys[len(keys)-1]
			if start = table.Prefix(last[:min(leap, len(last))]).Stop; start == nil {
				break
			}
		}
	}
	return keys, nil
}

func holdsPoints(row table.Row) bool {
	for _, cell := range row.Cells {
		if format.HoldsPoints(cell.Qualifier) {
			return true
		}
	}
	return false
}

// mostlyFit allows for the few damaged keys that old tables gather.
func mostlyFit(layout format.Layout, keys [][]byte) bool {
	misfits := 0
	for _, key := range keys {
		id, base, ok := layout.ParseKey(nil, key)
		if !ok || !bytes.Equal(layout.RowKey(nil, format.TSUID(id), base), key) {
			if misfits++; misfits > len(keys)/10 {
				return false
			}
		}
	}
	return true
}

// likelySalt searches for a salt under which the keys fit, trying stock's usual bucket count first.
func likelySalt(layout format.Layout, keys [][]byte) (format.Layout, bool) {
	const mostGuessed = 2048
	for guess := range mostGuessed + 1 {
		if layout.SaltBuckets = guess; guess == 0 {
			layout.SaltBuckets = stockSaltBuckets
		}
		for layout.SaltWidth = 0; layout.SaltWidth <= 8; layout.SaltWidth++ {
			if mostlyFit(layout, keys) {
				return layout, true
			}
		}
	}
	return layout, false
}
