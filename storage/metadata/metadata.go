// Package metadata keeps the type, help text and unit of each metric family, in the index table.
package metadata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/table"
)

// Metadata describes a metric family.
type Metadata struct {
	Family string `json:"-"`
	Type   string `json:"type,omitempty"`
	Help   string `json:"help,omitempty"`
	Unit   string `json:"unit,omitempty"`
}

// Store is the metadata of all families. It is safe for concurrent use.
type Store struct {
	table  table.Table
	health *health.Monitor
	now    func() time.Time
}

// New returns the metadata that an index table holds.
func New(indexTable table.Table, monitor *health.Monitor, now func() time.Time) *Store {
	return &Store{table: indexTable, health: monitor, now: now}
}

// Put replaces what is known of each family, which it must name only once.
func (s *Store) Put(ctx context.Context, all []Metadata) error {
	if err := s.health.Writable(ctx); err != nil {
		return err
	}
	mutations := make([]table.Mutation, len(all))
	for i, m := range all {
		value, err := json.Marshal(m)
		if err != nil {
			return err
		}
		cell := table.Cell{Family: index.Family, Value: value, Timestamp: s.now().UnixMilli()}
		mutations[i] = table.Mutation{Key: index.MetadataRow(m.Family), Put: []table.Cell{cell}}
	}
	if err := s.table.Mutate(ctx, mutations); err != nil {
		return fmt.Errorf("write metadata: %w", err)
	}
	return nil
}

// List returns one family's metadata, or all if family is "", in order of
// family. A limit above 0 bounds their number.
func (s *Store) List(ctx context.Context, family string, limit int) ([]Metadata, error) {
	key := index.MetadataRow(family)
	if len(key) >= table.MaxKeyBytes {
		return nil, nil
	}
	span := table.Prefix(key)
	if family != "" {
		span = table.Single(key)
	}
	var all []Metadata
	err := s.scan(ctx, span, func(m Metadata) error {
		all = append(all, m)
		if len(all) == limit {
			return table.ErrEnough
		}
		return nil
	})
	if err != nil && !errors.Is(err, table.ErrEnough) {
		return nil, fmt.Errorf("read metadata: %w", err)
	}
	return all, nil
}

// Each visits every family in order, and holds only one at a time.
func (s *Store) Each(ctx context.Context, visit func(Metadata) error) error {
	return s.scan(ctx, table.Prefix(index.MetadataRow("")), visit)
}

func (s *Store) scan(ctx context.Context, span table.Range, visit func(Metadata) error) error {
	prefixBytes := len(index.MetadataRow(""))
	return s.table.Scan(ctx, []table.Range{span}, table.Filter{}, func(row table.Row) error {
		m := Metadata{Family: string(row.Key[prefixBytes:])}
		if err := json.Unmarshal(row.Cells[0].Value, &m); err != nil {
			return err
		}
		return visit(m)
	})
}
