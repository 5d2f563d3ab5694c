package catalog

import (
	"context"
	"errors"
	"fmt"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/table"
)

// refuseLostTables keeps an empty table from taking the place of a lost one. Nothing is
// written until every table exists, so a first start that was cut short passes.
func (t *tableSet) refuseLostTables(ctx context.Context, s *Schema) error {
	missing, err := t.firstMissing(ctx, s)
	if err != nil || missing == "" {
		return err
	}
	written, err := t.firstWritten(ctx, s, missing)
	if err != nil || written == "" {
		return err
	}
	// A racing adapter may have created the table, and then written.
	missing, err = t.firstMissing(ctx, s)
	if err != nil || missing == "" {
		return err
	}
	problem := fmt.Sprintf("table %s is missing, but %s holds data", missing, written)
	switch {
	case missing != s.UIDTable:
		return fmt.Errorf("%s: restore or clone all five tables, or correct --hbase.table", problem)
	case sameTable(s.DataTable, t.options.DataTable):
		return fmt.Errorf("%s, and a new UID table (%s) would merge series: restore all five tables",
			problem, uidTableSetting)
	}
	return fmt.Errorf("%s, and a new UID table would merge series: restore or clone it too, or %s",
		problem, howToNameUIDTable)
}

// firstMissing names a table that does not exist, or returns "".
func (t *tableSet) firstMissing(ctx context.Context, s *Schema) (string, error) {
	for _, spec := range t.specs(s) {
		exists, err := t.store.Exists(ctx, spec.Name)
		if err != nil || !exists {
			return spec.Name, err
		}
	}
	return "", nil
}

// firstWritten names a table whose rows show that the missing one was in use, or returns "".
func (t *tableSet) firstWritten(ctx context.Context, s *Schema, missing string) (string, error) {
	names := t.names(s)
	// Stock's rows are older than the tables that we add, unless we took them over.
	dataTells := missing == names.UID || !s.Shared
	for _, spec := range t.specs(s) {
		if spec.Name == names.UID || spec.Name == names.Data && !dataTells {
			continue
		}
		found, err := t.holdsRows(ctx, spec.Name, table.Range{})
		if err != nil || found {
			return spec.Name, err
		}
	}
	found, err := t.holdsRows(ctx, names.Journal, table.Range{Stop: []byte(control.SchemaRow)})
	if err != nil || !found {
		return "", err
	}
	return names.Journal, nil
}

func (t *tableSet) holdsRows(ctx context.Context, name string, within table.Range) (bool, error) {
	exists, err := t.store.Exists(ctx, name)
	if err != nil {
		return false, readError(name, err)
	}
	if !exists {
		return false, nil
	}
	stop := func(table.Row) error { return table.ErrEnough }
	err = t.store.Table(name).Scan(ctx, []table.Range{within}, table.Filter{KeysOnly: true}, stop)
	switch {
	case errors.Is(err, table.ErrEnough):
		return true, nil
	case err == nil, errors.Is(err, table.ErrNoTable): // A racing adapter may still be creating it.
		return false, nil
	}
	return false, readError(name, err)
}
