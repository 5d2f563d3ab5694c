package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// The other tables take the data table's name and one of these.
const (
	uidSuffix     = "-uid"
	extraSuffix   = "-extra"
	indexSuffix   = "-index"
	journalSuffix = "-journal"
)

// indexMargin keeps the index longer than the data, since a day is listed at its first sample.
const indexMargin = 48 * time.Hour

// attach returns the tables' schema, having made sure that they exist.
//
// The schema is stored before the data table is created. So a data table with
// no schema was there before us, even if our first start was cut short.
func (db *DB) attach(ctx context.Context) (*schema, error) {
	// Asking first keeps a table that a racing adapter creates from passing for stock's.
	foreign, err := db.store.Exists(ctx, db.options.DataTable)
	if err != nil {
		return nil, err
	}
	s, err := db.storedSchema(ctx)
	if err == nil && s == nil {
		s, err = db.firstSchema(ctx, foreign)
	}
	if err != nil {
		return nil, err
	}
	// The choice is stored only once adoptUIDTable has checked it.
	s.UIDTable, err = db.chooseUIDTable(ctx, s)
	if err != nil {
		return nil, err
	}
	if err := s.contradicts(s.asked(db.options)); err != nil {
		return nil, err
	}
	if err := db.refuseMissingTables(ctx, s); err != nil {
		return nil, err
	}
	if db.options.ReadOnly {
		complete, err := db.tablesExist(ctx, s)
		db.attached.Store(complete && s.stored != nil)
		return s, err
	}
	var group errgroup.Group
	for _, spec := range db.specs(s) {
		group.Go(func() error { return wrap("create table "+spec.Name, db.store.Create(ctx, spec)) })
	}
	db.attached.Store(true)
	return s, group.Wait()
}

func (db *DB) storedSchema(ctx context.Context) (*schema, error) {
	name := db.options.DataTable + journalSuffix
	if exists, err := db.store.Exists(ctx, name); err != nil || !exists {
		return nil, err
	}
	return readSchema(ctx, db.store.Table(name))
}

// firstSchema makes the schema of tables that promtsd has not written before.
func (db *DB) firstSchema(ctx context.Context, foreign bool) (*schema, error) {
	s := defaultSchema(db.options).asked(db.options)
	s.Shared, s.Foreign, s.Packed = foreign, foreign, s.Packed && !foreign
	if err := s.validate(); err != nil {
		return nil, err
	}
	if err := db.checkLayout(ctx, s); err != nil {
		return nil, err
	}
	if db.options.ReadOnly {
		if !foreign {
			return nil, fmt.Errorf("table %s does not exist (--hbase.table), and --read-only creates none", db.options.DataTable)
		}
		s.Revision = -1
		return &s, nil
	}
	// A refused start must leave no schema record behind.
	if err := db.refuseMissingTables(ctx, &s); err != nil {
		return nil, err
	}
	spec := table.Spec{Name: db.options.DataTable + journalSuffix, Families: []string{journal.Family}, Splits: journal.Splits(s.Partitions), Transient: true}
	if err := db.store.Create(ctx, spec); err != nil {
		return nil, wrap("create table "+spec.Name, err)
	}
	if written, err := db.writeSchema(ctx, nil, &s); written || err != nil {
		return &s, err
	}
	winner, err := readSchema(ctx, db.control)
	if err == nil && winner == nil {
		err = errors.New("the schema record can be neither written nor read")
	}
	return winner, err
}

// attachLate lets a read-only database see the journal once a writer has made one.
func (db *DB) attachLate(ctx context.Context) error {
	s, err := db.storedSchema(ctx)
	if err != nil || s == nil {
		return err
	}
	if err := s.contradicts(*db.schema.Load()); err != nil {
		return err
	}
	complete, err := db.tablesExist(ctx, s)
	if complete {
		db.attached.Store(true)
		db.adoptSchema(s)
	}
	return err
}

func (db *DB) tablesExist(ctx context.Context, s *schema) (bool, error) {
	missing, err := db.missingTable(ctx, s)
	return missing == "", err
}

// specs describes every table but the journal.
func (db *DB) specs(s *schema) []table.Spec {
	name, points := db.options.DataTable, []string{format.Family}
	specs := []table.Spec{
		{Name: s.UIDTable, Families: []string{uid.ForwardFamily, uid.ReverseFamily}},
		{Name: name, Families: points, Splits: s.dataSplits()},
		{Name: name + indexSuffix, Families: []string{index.Family}, Expiry: table.Expiry{With: name, Margin: indexMargin}},
	}
	if !s.Packed {
		specs = append(specs, table.Spec{Name: name + extraSuffix, Families: points, Expiry: table.Expiry{With: name}})
	}
	return specs
}

// dataSplits spreads a new table over regions where its keys will spread evenly.
func (s *schema) dataSplits() [][]byte {
	const mostRegions, randomRegions = 64, 16
	var splits [][]byte
	switch regions := min(s.Buckets(), mostRegions); {
	case s.SaltWidth > 0:
		for i := 1; i < regions; i++ {
			splits = append(splits, s.AppendSalt(nil, i*s.Buckets()/regions))
		}
	case s.RandomMetrics:
		for i := 1; i < randomRegions; i++ {
			splits = append(splits, []byte{byte(i * 256 / randomRegions)})
		}
	}
	return splits
}
