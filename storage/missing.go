package storage

import (
	"context"
	"errors"
	"fmt"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/table"
)

// refuseMissingTables keeps an empty table from taking the place of a lost one. Nothing is
// written until every table exists, so a first start that was cut short passes.
func (db *DB) refuseMissingTables(ctx context.Context, s *schema) error {
	missing, err := db.missingTable(ctx, s)
	if err != nil || missing == "" {
		return err
	}
	written, err := db.writtenTable(ctx, s, missing)
	if err != nil || written == "" {
		return err
	}
	// A racing adapter may have created the table, and then written.
	missing, err = db.missingTable(ctx, s)
	if err != nil || missing == "" {
		return err
	}
	problem := fmt.Sprintf("table %s is missing, but %s holds data", missing, written)
	switch {
	case missing != s.UIDTable:
		return fmt.Errorf("%s: restore or clone all five tables, or correct --hbase.table", problem)
	case sameTable(s.DataTable, db.options.DataTable):
		return fmt.Errorf("%s, and a new UID table (%s) would merge series: restore all five tables", problem, uidTableSetting)
	}
	return fmt.Errorf("%s, and a new UID table would merge series: restore or clone it too, or %s", problem, howToNameUIDTable)
}

// missingTable names a table that does not exist, or returns "". The UID table comes first.
func (db *DB) missingTable(ctx context.Context, s *schema) (string, error) {
	for _, spec := range db.specs(s) {
		exists, err := db.store.Exists(ctx, spec.Name)
		if err != nil || !exists {
			return spec.Name, err
		}
	}
	return "", nil
}

// writtenTable names a table whose rows show that the missing one was in use, or returns "".
func (db *DB) writtenTable(ctx context.Context, s *schema, missing string) (string, error) {
	name := db.options.DataTable
	witnesses := []string{name + indexSuffix, name + extraSuffix, name + journalSuffix}
	// Stock's rows are older than the tables that we add, unless we took them over.
	if missing == s.UIDTable || !s.Shared {
		witnesses = append([]string{name}, witnesses...)
	}
	for _, witness := range witnesses {
		var within table.Range
		if witness == name+journalSuffix {
			within.Stop = []byte(control.SchemaRow)
		}
		found, err := db.holdsRows(ctx, witness, within)
		if err != nil || found {
			return witness, wrap("read table "+witness, err)
		}
	}
	return "", nil
}

func (db *DB) holdsRows(ctx context.Context, name string, within table.Range) (bool, error) {
	exists, err := db.store.Exists(ctx, name)
	if err != nil || !exists {
		return false, err
	}
	stop := func(table.Row) error { return table.ErrEnough }
	err = db.store.Table(name).Scan(ctx, []table.Range{within}, table.Filter{KeysOnly: true}, stop)
	switch {
	case errors.Is(err, table.ErrEnough):
		return true, nil
	case errors.Is(err, table.ErrNoTable): // A racing adapter is still creating it.
		return false, nil
	}
	return false, err
}
