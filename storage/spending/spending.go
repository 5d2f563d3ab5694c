// Package spending keeps how many UIDs each adapter has assigned each day, in the
// index table, so that the daily limits hold across restarts and adapters.
package spending

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// Total is how many UIDs of one kind one adapter has assigned in a day for one
// tag of one metric. Each adapter rewrites only its own totals.
type Total struct {
	// Day is the first instant of a day in UTC.
	Day     int64    `json:"day"`
	Adapter uint64   `json:"adapter"`
	Metric  string   `json:"metric"`
	Tag     string   `json:"tag"`
	Kind    uid.Kind `json:"kind"`
	Count   int64    `json:"count"`
}

func (t *Total) key() []byte {
	prefix := index.SpendingPrefix(t.Day, t.Adapter, uint64(t.Kind))
	return binary.BigEndian.AppendUint64(prefix, xxhash.Sum64String(t.Metric+"\xff"+t.Tag))
}

// Store is every adapter's totals. It is safe for concurrent use.
type Store struct {
	table  table.Table
	health *health.Monitor
}

// New returns the totals that an index table holds.
func New(indexTable table.Table, monitor *health.Monitor) *Store {
	return &Store{table: indexTable, health: monitor}
}

// Put stores this adapter's totals.
func (s *Store) Put(ctx context.Context, totals []Total) error {
	if err := s.health.Writable(ctx); err != nil {
		return err
	}
	mutations := make([]table.Mutation, len(totals))
	for i, total := range totals {
		value, err := json.Marshal(total)
		if err != nil {
			return err
		}
		// A write that failed may land after a later one, and would lower the total.
		// So the cell's timestamp rises with the count.
		cell := table.Cell{Family: index.Family, Value: value, Timestamp: total.Day + total.Count}
		mutations[i] = table.Mutation{Key: total.key(), Put: []table.Cell{cell}}
	}
	if err := s.table.Mutate(ctx, mutations); err != nil {
		return fmt.Errorf("record new UIDs: %w", err)
	}
	return nil
}

// OfDays returns every adapter's totals for the days, which ascend.
func (s *Store) OfDays(ctx context.Context, days []int64) ([]Total, error) {
	ranges := make([]table.Range, len(days))
	for i, day := range days {
		ranges[i] = table.Prefix(index.SpendingPrefix(day))
	}
	var totals []Total
	err := s.table.Scan(ctx, ranges, table.Filter{}, func(row table.Row) error {
		totals = append(totals, Total{})
		return json.Unmarshal(row.Cells[0].Value, &totals[len(totals)-1])
	})
	if err != nil {
		return nil, fmt.Errorf("read the record of new UIDs: %w", err)
	}
	return totals, nil
}
