package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// FormatVersion is the version of what this build stores, and the newest that it opens.
const FormatVersion = 2

// schema is what every adapter on the same tables must agree on.
type schema struct {
	Version  int    `json:"version"`
	UIDTable string `json:"uidTable"`
	// DataTable is the name under which the record was written. Format 1 did not store it.
	DataTable string `json:"dataTable,omitempty"`
	format.Layout
	RandomMetrics bool   `json:"randomMetrics"`
	SpecialChars  string `json:"specialChars"`
	Partitions    int    `json:"partitions"`
	// Packed says that the data table holds packed cells and no stock ones.
	Packed bool `json:"packed"`
	// Shared says that stock TSDs may write, so the index cannot be trusted.
	Shared bool `json:"shared"`
	// Foreign says that they may ever have written.
	Foreign bool `json:"foreign"`
	// Indexing is how far an unfinished take-over has come.
	Indexing *indexing `json:"indexing,omitempty"`
	// Revision rises with each change of the record, and with each change of the index that no flush made.
	Revision int `json:"revision"`

	stored []byte
}

// Format is what the operator asks of the tables. A nil field takes what is
// stored or, for new tables, the default.
type Format struct {
	MetricWidth, TagKeyWidth, TagValueWidth *int
	SaltWidth, SaltBuckets                  *int
	RandomMetrics                           *bool
	SpecialChars                            *string
	// PointTimestamps is tsd.storage.use_otsdb_timestamp. It is not stored.
	PointTimestamps *bool
}

func orElse[T comparable](asked *T, otherwise T) T {
	if asked == nil {
		return otherwise
	}
	return *asked
}

const (
	partitions         = 16
	stockUIDWidth      = 3
	embeddedUIDWidth   = 4
	stockSaltBuckets   = 20
	saltWidthSetting   = "tsd.storage.salt.width"
	saltBucketsSetting = "tsd.storage.salt.buckets"
)

func defaultSchema(options Options) schema {
	width := stockUIDWidth
	if options.Embedded {
		width = embeddedUIDWidth
	}
	return schema{
		Version: FormatVersion, UIDTable: options.DataTable + uidSuffix, Partitions: partitions, Packed: options.Embedded,
		DataTable: plainName(options.DataTable),
		Layout:    format.Layout{MetricWidth: width, TagKeyWidth: width, TagValueWidth: width, SaltBuckets: stockSaltBuckets},
	}
}

// asked returns the schema with the options laid over it.
func (s schema) asked(options Options) schema {
	f := options.Format
	s.Layout = format.Layout{
		MetricWidth: orElse(f.MetricWidth, s.MetricWidth), TagKeyWidth: orElse(f.TagKeyWidth, s.TagKeyWidth),
		TagValueWidth: orElse(f.TagValueWidth, s.TagValueWidth),
		SaltWidth:     orElse(f.SaltWidth, s.SaltWidth), SaltBuckets: orElse(f.SaltBuckets, s.SaltBuckets),
	}
	s.RandomMetrics, s.SpecialChars = orElse(f.RandomMetrics, s.RandomMetrics), orElse(f.SpecialChars, s.SpecialChars)
	if options.UIDTable != "" {
		s.UIDTable = options.UIDTable
	}
	return s
}

func (s schema) widths() [len(uid.Kinds)]int {
	return [...]int{s.MetricWidth, s.TagKeyWidth, s.TagValueWidth}
}

func (s schema) validate() error {
	for kind, width := range s.widths() {
		if width < 1 || width > 8 {
			return fmt.Errorf("%s is %d, and must be from 1 to 8", uid.Kind(kind).WidthSetting(), width)
		}
	}
	if s.SaltWidth < 0 || s.SaltWidth > 8 {
		return fmt.Errorf("%s is %d, and must be from 0 to 8", saltWidthSetting, s.SaltWidth)
	}
	if s.SaltWidth > 0 && (s.SaltBuckets < 1 || s.SaltBuckets > mostSaltBuckets) {
		return fmt.Errorf("%s is %d, and must be from 1 to %d", saltBucketsSetting, s.SaltBuckets, mostSaltBuckets)
	}
	return nil
}

// contradicts names the first setting in which asked differs from what is stored.
func (s schema) contradicts(asked schema) error {
	var problems []error
	compare := func(setting, stored, wanted string) {
		if stored != wanted {
			problems = append(problems, fmt.Errorf("the tables have %s = %q, not %q: correct --opentsdb.config, or use other tables", setting, stored, wanted))
		}
	}
	for kind, width := range s.widths() {
		compare(uid.Kind(kind).WidthSetting(), fmt.Sprint(width), fmt.Sprint(asked.widths()[kind]))
	}
	compare(saltWidthSetting, fmt.Sprint(s.SaltWidth), fmt.Sprint(asked.SaltWidth))
	if s.SaltWidth > 0 {
		compare(saltBucketsSetting, fmt.Sprint(s.SaltBuckets), fmt.Sprint(asked.SaltBuckets))
	}
	compare("tsd.core.tag.allow_specialchars", s.SpecialChars, asked.SpecialChars)
	compare(uidTableSetting, plainName(s.UIDTable), plainName(asked.UIDTable))
	if len(problems) > 0 {
		return problems[0]
	}
	return nil
}

// readSchema returns nil if there is none.
func readSchema(ctx context.Context, rows table.Table) (*schema, error) {
	stored, err := control.Read(ctx, rows, control.SchemaRow)
	if err != nil || stored == nil {
		return nil, wrap("read the schema record", err)
	}
	s := &schema{stored: stored}
	if err := json.Unmarshal(stored, s); err != nil && s.Version <= FormatVersion {
		return nil, fmt.Errorf("the schema record is damaged: %w", err)
	}
	if s.Version > FormatVersion {
		return nil, fmt.Errorf("%w (the data has format version %d, and this one reads up to %d)", ErrNewerFormat, s.Version, FormatVersion)
	}
	return s, nil
}

// writeSchema replaces the record that was stored as old.
func (db *DB) writeSchema(ctx context.Context, old []byte, next *schema) (written bool, err error) {
	if next.stored, err = json.Marshal(next); err != nil {
		return false, err
	}
	written, err = control.Swap(ctx, db.control, control.SchemaRow, old, next.stored)
	return written, wrap("write the schema record", err)
}

// changeSchema applies change to the newest schema, unless change fails.
func (db *DB) changeSchema(ctx context.Context, change func(*schema) error) error {
	for {
		if err := db.refreshSchema(ctx); err != nil {
			return err
		}
		next := *db.schema.Load()
		if err := change(&next); err != nil {
			return err
		}
		next.Revision++
		written, err := db.writeSchema(ctx, next.stored, &next)
		if written {
			db.adoptSchema(&next)
		}
		if written || err != nil {
			return err
		}
	}
}

// announceIndexChange has other adapters forget what they read of the index,
// after a change that no flush made.
func (db *DB) announceIndexChange(ctx context.Context) error {
	return db.changeSchema(ctx, func(*schema) error { return nil })
}

// refreshSchema picks up what other adapters have changed.
func (db *DB) refreshSchema(ctx context.Context) error {
	began := time.Now()
	read := db.rereadSchema
	if !db.attached.Load() {
		read = db.attachLate
	}
	if err := read(ctx); err != nil {
		return db.fence.note(err)
	}
	db.fence.checked.Store(&began)
	return nil
}

func (db *DB) rereadSchema(ctx context.Context) error {
	s, err := readSchema(ctx, db.control)
	if err != nil {
		return err
	}
	if s == nil {
		return errors.New("the schema record has gone from the journal table")
	}
	db.adoptSchema(s)
	return nil
}

func (db *DB) adoptSchema(next *schema) {
	for {
		old := db.schema.Load()
		if next.Revision <= old.Revision {
			return
		}
		if db.schema.CompareAndSwap(old, next) {
			// A revision that we missed may have shared the tables for a while.
			if old.Shared != next.Shared || next.Foreign && next.Revision > old.Revision+1 {
				db.journal.ForgetReads()
			}
			if old.Shared != next.Shared {
				db.logger.Info("The tables' ownership has changed", "shared", next.Shared)
			}
			return
		}
	}
}
