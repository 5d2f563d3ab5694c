package index

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/uid"
)

// Spend is how many UIDs of one kind one adapter has assigned in a day for one
// tag of one metric. Each adapter rewrites only its own totals.
type Spend struct {
	// Day is the first instant of a day in UTC.
	Day     int64    `json:"day"`
	Adapter uint64   `json:"adapter"`
	Metric  string   `json:"metric"`
	Tag     string   `json:"tag"`
	Kind    uid.Kind `json:"kind"`
	Count   int64    `json:"count"`
}

// PutSpending stores totals. A total is stamped with its count, so a write that
// lands late cannot lower it.
func (x *Index) PutSpending(ctx context.Context, totals []Spend) error {
	mutations := make([]table.Mutation, len(totals))
	for i, s := range totals {
		value, err := json.Marshal(s)
		if err != nil {
			return err
		}
		key := binary.BigEndian.AppendUint64(row(s.Day, spendingRow, s.Adapter, uint64(s.Kind)), xxhash.Sum64String(s.Metric+"\xff"+s.Tag))
		mutations[i] = table.Mutation{Key: key, Put: []table.Cell{{Family: Family, Value: value, Timestamp: s.Day + s.Count}}}
	}
	if err := x.rows.Mutate(ctx, mutations); err != nil {
		return fmt.Errorf("record new UIDs: %w", err)
	}
	return nil
}

// Spending returns every adapter's totals for the days, which ascend.
func (x *Index) Spending(ctx context.Context, days []int64) ([]Spend, error) {
	ranges := make([]table.Range, len(days))
	for i, day := range days {
		ranges[i] = table.Prefix(row(day, spendingRow))
	}
	var totals []Spend
	err := x.rows.Scan(ctx, ranges, table.Filter{}, func(row table.Row) error {
		totals = append(totals, Spend{})
		return json.Unmarshal(row.Cells[0].Value, &totals[len(totals)-1])
	})
	if err != nil {
		return nil, fmt.Errorf("read the record of new UIDs: %w", err)
	}
	return totals, nil
}
