package storage

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/promtsd/promtsd/storage/uid"
)

const (
	uidTableSetting = "tsd.storage.hbase.uid_table"
	// The flag makes promtsd ignore both of the file's table names.
	howToNameUIDTable = "set " + uidTableSetting + " and .data_table in the file of --opentsdb.config, without --hbase.table"
)

// plainName spells a table of HBase's default namespace in one way.
func plainName(name string) string { return strings.TrimPrefix(name, "default:") }

func sameTable(a, b string) bool { return plainName(a) == plainName(b) }

// chooseUIDTable returns the UID table of the tables being served. A clone carries its
// original's schema record, which names the original's UID table.
func (db *DB) chooseUIDTable(ctx context.Context, s *schema) (string, error) {
	name, asked := db.options.DataTable, db.options.UIDTable
	own := name + uidSuffix
	switch {
	case sameTable(s.DataTable, name):
		return s.UIDTable, nil
	case s.DataTable == "" && sameTable(s.UIDTable, own):
		return s.UIDTable, nil
	case sameTable(asked, s.UIDTable) && !sameTable(asked, own):
		return asked, db.checkSharingIsMeant(ctx, s)
	case s.DataTable != "" || sameTable(asked, own):
		return cmp.Or(asked, own), nil
	case asked == "":
		return db.inferUIDTable(ctx, s)
	}
	// These tables may be no clone, and have no identity with which to refuse a stranger's table.
	kin, err := db.kinship(ctx, s, asked)
	if err != nil || kin != copied {
		return s.UIDTable, err
	}
	return asked, nil
}

// checkSharingIsMeant catches a clone that is served with its original's opentsdb.conf.
func (db *DB) checkSharingIsMeant(ctx context.Context, s *schema) error {
	own := db.options.DataTable + uidSuffix
	kin, err := db.kinship(ctx, s, own)
	if err != nil || kin != copied {
		return err
	}
	return fmt.Errorf("table %s is a clone with its own UID table, but %s is the original's %s: set it to %s, or drop that table",
		db.options.DataTable, uidTableSetting, s.UIDTable, own)
}

// inferUIDTable serves a record without the data table's name, which a clone and a
// site that shares a UID table both have.
func (db *DB) inferUIDTable(ctx context.Context, s *schema) (string, error) {
	name := db.options.DataTable
	own := name + uidSuffix
	kin, err := db.kinship(ctx, s, own)
	switch {
	case err != nil:
		return "", err
	case kin == copied:
		return own, nil
	case kin == unrelated:
		return "", fmt.Errorf("table %s may belong with %s or with %s, which differ: %s", name, s.UIDTable, own, howToNameUIDTable)
	}
	original, conventional := strings.CutSuffix(s.UIDTable, uidSuffix)
	if !conventional {
		return s.UIDTable, nil
	}
	served, err := db.store.Exists(ctx, original+journalSuffix)
	if err != nil || !served {
		return s.UIDTable, err
	}
	return "", fmt.Errorf("table %s looks like a clone of %s, but %s is missing or empty: clone %s too or, to share it, %s",
		name, original, own, s.UIDTable, howToNameUIDTable)
}

// kinship is how a UID table stands to the one in the schema record.
type kinship int

const (
	vacant    kinship = iota // It is missing or empty.
	copied                   // Nothing in the recorded table contradicts it.
	unrelated                // The two give one UID different names.
)

func (db *DB) kinship(ctx context.Context, s *schema, name string) (kinship, error) {
	exists, err := db.store.Exists(ctx, name)
	if err != nil || !exists {
		return vacant, err
	}
	options := uid.Options{Layout: s.Layout}
	identity, err := uid.New(db.store.Table(name), options).Identity(ctx)
	if err != nil || identity.Empty() {
		return vacant, wrap("read table "+name, err)
	}
	exists, err = db.store.Exists(ctx, s.UIDTable)
	if err != nil || !exists {
		return copied, err
	}
	renamed, err := uid.New(db.store.Table(s.UIDTable), options).Renamed(ctx, identity)
	if err != nil || len(renamed) > 0 {
		return unrelated, wrap("read table "+s.UIDTable, err)
	}
	return copied, nil
}

// recordTableNames binds the tables to the chosen UID table, and lets their clones know themselves.
func (db *DB) recordTableNames(ctx context.Context) error {
	name, chosen := db.options.DataTable, db.schema.Load()
	if sameTable(chosen.DataTable, name) {
		return nil
	}
	return db.changeSchema(ctx, func(s *schema) error {
		// Another adapter may have chosen first.
		if sameTable(s.DataTable, name) {
			return s.contradicts(*chosen)
		}
		s.DataTable, s.UIDTable = plainName(name), chosen.UIDTable
		return nil
	})
}
