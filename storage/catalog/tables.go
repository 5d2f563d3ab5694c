package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// indexMargin keeps the index longer than the data, since a day is listed at its first sample.
const indexMargin = 48 * time.Hour

// tableSet is the tables that the options name, whether or not they exist yet.
type tableSet struct {
	store   table.Store
	options Options
}

func (t *tableSet) names(s *Schema) Names {
	name := t.options.DataTable
	return Names{
		Data:    name,
		UID:     s.UIDTable,
		Index:   name + indexSuffix,
		Journal: name + journalSuffix,
		Cells:   rows.Set{DataTable: name, AllPacked: s.Packed},
	}
}

func (t *tableSet) journal() table.Table { return t.store.Table(t.options.DataTable + journalSuffix) }

// specs describes every table but the journal. The UID table comes first.
func (t *tableSet) specs(s *Schema) []table.Spec {
	names := t.names(s)
	data, added := names.Cells.Specs(s.dataSplits())
	specs := []table.Spec{
		{Name: names.UID, Families: []string{uid.ForwardFamily, uid.ReverseFamily}},
		data,
		{Name: names.Index, Families: []string{index.Family}, Expiry: table.Expiry{With: names.Data, Margin: indexMargin}},
	}
	return append(specs, added...)
}

// open returns the tables' schema, and whether they all exist. Unless it is read-only, it makes sure that they do.
func (t *tableSet) open(ctx context.Context) (schema *Schema, complete bool, err error) {
	schema, err = t.findSchema(ctx)
	if err != nil {
		return nil, false, err
	}
	// The choice is stored only by RecordTableNames, once it has been checked against the data.
	chooser := uidChooser{store: t.store, dataTable: t.options.DataTable, schema: schema}
	schema.UIDTable, err = chooser.choose(ctx, t.options.UIDTable)
	if err != nil {
		return nil, false, err
	}
	if err := schema.contradicts(schema.with(t.options)); err != nil {
		return nil, false, err
	}
	if err := t.refuseLostTables(ctx, schema); err != nil {
		return nil, false, err
	}
	if t.options.ReadOnly {
		missing, err := t.firstMissing(ctx, schema)
		return schema, missing == "" && schema.Stored(), err
	}
	var group errgroup.Group
	for _, spec := range t.specs(schema) {
		group.Go(func() error { return t.create(ctx, spec) })
	}
	return schema, true, group.Wait()
}

func (t *tableSet) create(ctx context.Context, spec table.Spec) error {
	if err := t.store.Create(ctx, spec); err != nil {
		return fmt.Errorf("create table %s: %w", spec.Name, err)
	}
	return nil
}

// findSchema returns the stored schema, or else a first one.
//
// A data table that another adapter creates at this moment could pass for stock's,
// and the tables would be shared for no reason. So the schema is stored before the
// data table is created, and looked for after it.
func (t *tableSet) findSchema(ctx context.Context) (*Schema, error) {
	hasData, err := t.store.Exists(ctx, t.options.DataTable)
	if err != nil {
		return nil, err
	}
	stored, err := t.storedSchema(ctx)
	if err != nil || stored != nil {
		return stored, err
	}
	return t.firstSchema(ctx, hasData)
}

// storedSchema returns nil if there is none.
func (t *tableSet) storedSchema(ctx context.Context) (*Schema, error) {
	exists, err := t.store.Exists(ctx, t.options.DataTable+journalSuffix)
	if err != nil || !exists {
		return nil, err
	}
	return readSchema(ctx, t.journal())
}

// firstSchema makes the schema of tables that promtsd has not written before.
// foreign says that the data table was there before us.
func (t *tableSet) firstSchema(ctx context.Context, foreign bool) (*Schema, error) {
	defaults := defaultSchema(t.options.DataTable, t.store.Traits())
	schema := new(defaults.with(t.options))
	schema.Shared = foreign
	schema.Foreign = foreign
	schema.Packed = t.store.Traits().Private && !foreign
	if err := schema.validate(); err != nil {
		return nil, err
	}
	check := layoutCheck{store: t.store, names: t.names(schema), schema: schema, readOnly: t.options.ReadOnly}
	if err := check.run(ctx); err != nil {
		return nil, err
	}
	if !t.options.ReadOnly {
		return t.storeFirstSchema(ctx, schema)
	}
	if !foreign {
		return nil, fmt.Errorf("table %s does not exist (--hbase.table), and --read-only creates none", t.options.DataTable)
	}
	// Any record that a writer stores is later than this.
	schema.Revision = -1
	return schema, nil
}

// storeFirstSchema returns the schema, or that of an adapter which got in first.
func (t *tableSet) storeFirstSchema(ctx context.Context, schema *Schema) (*Schema, error) {
	// A refused start must leave no schema record behind.
	if err := t.refuseLostTables(ctx, schema); err != nil {
		return nil, err
	}
	if err := t.create(ctx, journal.Spec(t.names(schema).Journal, schema.Partitions)); err != nil {
		return nil, err
	}
	written, err := schema.write(ctx, t.journal())
	if err != nil || written {
		return schema, err
	}
	winner, err := readSchema(ctx, t.journal())
	if err == nil && winner == nil {
		return nil, errors.New("the schema record can be neither written nor read")
	}
	return winner, err
}
