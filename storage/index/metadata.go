package index

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/promtsd/promtsd/storage/table"
)

// Metadata describes a metric family.
type Metadata struct {
	Family string `json:"-"`
	Type   string `json:"type,omitempty"`
	Help   string `json:"help,omitempty"`
	Unit   string `json:"unit,omitempty"`
}

// PutMetadata replaces what is known of each family.
func (x *Index) PutMetadata(ctx context.Context, all []Metadata) error {
	mutations := make([]table.Mutation, len(all))
	for i, m := range all {
		value, err := json.Marshal(m)
		if err != nil {
			return err
		}
		mutations[i] = table.Mutation{Key: Row(metadataRow + m.Family), Put: []table.Cell{{Family: Family, Value: value, Timestamp: x.now().UnixMilli()}}}
	}
	if err := x.rows.Mutate(ctx, mutations); err != nil {
		return fmt.Errorf("write metadata: %w", err)
	}
	return nil
}

// Metadata returns one family's metadata, or all if family is "", in order of
// family. A limit above 0 bounds their number.
func (x *Index) Metadata(ctx context.Context, family string, limit int) ([]Metadata, error) {
	if len(metadataRow+family) >= table.MaxKeyBytes {
		return nil, nil
	}
	span := table.Prefix(Row(metadataRow))
	if family != "" {
		span = table.Range{Start: Row(metadataRow + family), Stop: Row(metadataRow + family + "\x00")}
	}
	var all []Metadata
	err := x.scanMetadata(ctx, span, func(m Metadata) error {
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

// EachMetadata visits every family in order, and holds only one at a time.
func (x *Index) EachMetadata(ctx context.Context, visit func(Metadata) error) error {
	return x.scanMetadata(ctx, table.Prefix(Row(metadataRow)), visit)
}

func (x *Index) scanMetadata(ctx context.Context, span table.Range, visit func(Metadata) error) error {
	return x.rows.Scan(ctx, []table.Range{span}, table.Filter{}, func(row table.Row) error {
		m := Metadata{Family: string(row.Key[len(metadataRow):])}
		if err := json.Unmarshal(row.Cells[0].Value, &m); err != nil {
			return err
		}
		return visit(m)
	})
}
