package catalog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// layoutCheck compares a first schema with the tables that were there before us.
// Stock records neither UID widths nor salt, and wrong ones misread every row.
type layoutCheck struct {
	store    table.Store
	names    Names
	schema   *Schema
	readOnly bool
}

func (c *layoutCheck) run(ctx context.Context) error {
	hasUIDs, err := c.store.Exists(ctx, c.names.UID)
	if err != nil {
		return err
	}
	if hasUIDs {
		if err := c.checkWidths(ctx); err != nil {
			return err
		}
	}
	if !c.schema.Foreign {
		return nil
	}
	layout := c.schema.Layout
	keys, err := rows.SampleKeys(ctx, c.store.Table(c.names.Data), layout)
	switch {
	case errors.Is(err, table.ErrNoFamily):
		return fmt.Errorf("table %s (--hbase.table) is not an OpenTSDB data table: it has no column family %q",
			c.names.Data, format.Family)
	case err != nil:
		return readError(c.names.Data, err)
	case !hasUIDs && (len(keys) > 0 || c.readOnly):
		return fmt.Errorf("table %s exists but %s does not: set %s in the file of --opentsdb.config",
			c.names.Data, c.names.UID, uidTableSetting)
	case len(keys) == 0:
		return nil
	case !mostlyFit(layout, keys):
		return c.explainMisfit(keys)
	}
	uids := uid.New(c.store.Table(c.names.UID), uid.Options{Layout: layout, RandomMetrics: c.schema.RandomMetrics})
	return c.names.ExplainUIDError(uid.UsedInKeys(layout, keys).CheckMost(ctx, uids))
}

func (c *layoutCheck) checkWidths(ctx context.Context) error {
	widths, err := uid.StoredWidths(ctx, c.store.Table(c.names.UID))
	if err != nil {
		return readError(c.names.UID, err)
	}
	for _, kind := range uid.Kinds {
		stored := widths[kind]
		asked := c.schema.widths()[kind]
		if stored != 0 && stored != asked {
			return fmt.Errorf("table %s has %s UIDs of %d bytes, not %d: set %s = %d in the file of --opentsdb.config",
				c.names.UID, kind, stored, asked, kind.WidthSetting(), stored)
		}
	}
	return nil
}

// explainMisfit guesses the salt that the keys were written with.
func (c *layoutCheck) explainMisfit(keys [][]byte) error {
	s := c.schema
	problem := fmt.Sprintf("the row keys of table %s do not fit %s = %d", c.names.Data, saltWidthSetting, s.SaltWidth)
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

// mostlyFit allows for the few damaged keys that old tables gather.
func mostlyFit(layout format.Layout, keys [][]byte) bool {
	misfits := 0
	for _, key := range keys {
		id, base, ok := layout.ParseKey(nil, key)
		if ok && bytes.Equal(layout.RowKey(nil, format.TSUID(id), base), key) {
			continue
		}
		misfits++
		if misfits > len(keys)/10 {
			return false
		}
	}
	return true
}

// likelySalt searches for a salt under which the keys fit, trying stock's usual bucket count first.
func likelySalt(layout format.Layout, keys [][]byte) (format.Layout, bool) {
	const maxGuess = 2048
	for guess := range maxGuess + 1 {
		layout.SaltBuckets = cmp.Or(guess, stockSaltBuckets)
		for width := range maxWidth + 1 {
			layout.SaltWidth = width
			if mostlyFit(layout, keys) {
				return layout, true
			}
		}
	}
	return layout, false
}
