package catalog

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// FormatVersion is the version of what this build stores, and the newest that it opens.
const FormatVersion = 2

// Schema is what every adapter on the same tables must agree on.
type Schema struct {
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
	Indexing *Indexing `json:"indexing,omitempty"`
	// Revision rises with each change of the record, and with each change of the index that no flush made.
	Revision int `json:"revision"`

	// stored is the record that this was read from, which a change must still find there.
	stored []byte
}

// Indexing is the stored progress of a take-over.
type Indexing struct {
	// Began is when, in Unix milliseconds. Cells written since are left to the detection of TSDs.
	Began int64 `json:"began"`
	// Next is the first row key not yet indexed.
	Next []byte `json:"next"`
	Rows int64  `json:"rows"`
}

// Stored reports that the tables have a schema record. Those that were only ever read have none.
func (s *Schema) Stored() bool { return s.stored != nil }

// readSchema returns nil if there is none.
func readSchema(ctx context.Context, journalTable table.Table) (*Schema, error) {
	stored, err := control.Read(ctx, journalTable, control.SchemaRow)
	if err != nil {
		return nil, fmt.Errorf("read the schema record: %w", err)
	}
	if stored == nil {
		return nil, nil
	}
	s := &Schema{stored: stored}
	err = json.Unmarshal(stored, s)
	// A newer format may have fields that this build cannot parse, and is not damaged for that.
	if s.Version > FormatVersion {
		return nil, fmt.Errorf("%w (the data has format version %d, and this one reads up to %d)",
			ErrNewerFormat, s.Version, FormatVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("the schema record is damaged: %w", err)
	}
	return s, nil
}

// write stores the schema, unless the record has changed since it was read.
func (s *Schema) write(ctx context.Context, journalTable table.Table) (written bool, err error) {
	old := s.stored
	s.stored, err = json.Marshal(s)
	if err != nil {
		return false, err
	}
	written, err = control.Swap(ctx, journalTable, control.SchemaRow, old, s.stored)
	if err != nil {
		return false, fmt.Errorf("write the schema record: %w", err)
	}
	return written, nil
}

func (s *Schema) widths() [len(uid.Kinds)]int {
	return [...]int{s.MetricWidth, s.TagKeyWidth, s.TagValueWidth}
}

// dataSplits spreads a new table over regions where its keys will spread evenly.
func (s *Schema) dataSplits() [][]byte {
	const maxRegions, randomRegions = 64, 16
	var splits [][]byte
	switch {
	case s.SaltWidth > 0:
		regions := min(s.Buckets(), maxRegions)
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
