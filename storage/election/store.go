// Package election keeps, for each cluster of Prometheus replicas, which of them leads.
//
// The terms are in the journal table and change only by compare-and-set, so every adapter
// agrees on them. They go by the times of samples, never by a clock: a replica that sends
// old samples, however many and however late, wins nothing by it.
package election

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/promtsd/promtsd/storage/control"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	// rowCount rows share the clusters, so that they seldom contend and no row is ever deleted.
	// As many again follow them, for the turns.
	rowCount = 64
	// IdleLife is how long a term is kept with no change. After that the cluster elects anew.
	IdleLife = time.Hour
)

// Terms is by cluster.
type Terms map[string]Term

// Store is the terms of all clusters. It is safe for concurrent use.
type Store struct {
	table  table.Table
	health *health.Monitor
	now    func() time.Time
}

// New returns the terms that a journal table holds.
func New(journalTable table.Table, monitor *health.Monitor, now func() time.Time) *Store {
	return &Store{table: journalTable, health: monitor, now: now}
}

func rowNumber(cluster string) byte { return byte(xxhash.Sum64String(cluster) % rowCount) }

func rowKey(number byte) string { return control.ElectionPrefix + string([]byte{number}) }

func (s *Store) rowOf(cluster string) control.Record[Terms] {
	return control.Record[Terms]{Rows: s.table, Key: rowKey(rowNumber(cluster))}
}

func (s *Store) dropIdle(terms Terms) {
	oldest := s.now().Add(-IdleLife).UnixMilli()
	maps.DeleteFunc(terms, func(_ string, term Term) bool { return term.Changed < oldest })
}

// Offer puts a bid to a cluster's stored term, and returns the term that then holds.
func (s *Store) Offer(ctx context.Context, cluster string, bid Bid) (Term, error) {
	if err := s.health.Writable(ctx); err != nil {
		return Term{}, err
	}
	terms, err := s.rowOf(cluster).Update(ctx, func(terms *Terms) error {
		stored := (*terms)[cluster]
		if !stored.ChangedBy(bid) {
			return nil
		}
		if *terms == nil {
			*terms = Terms{}
		}
		s.dropIdle(*terms)
		next := stored.after(bid)
		next.Changed = s.now().UnixMilli()
		(*terms)[cluster] = next
		return nil
	})
	if err != nil {
		return Term{}, fmt.Errorf("elect a replica of cluster %q: %w", cluster, err)
	}
	return terms[cluster], nil
}

// Disown has a silent leader no longer vouch for times up to until, and returns the term that then holds.
// If it comes back, its samples of those times are not stored on top of a standby's.
func (s *Store) Disown(ctx context.Context, cluster string, until int64) (Term, error) {
	if err := s.health.Writable(ctx); err != nil {
		return Term{}, err
	}
	terms, err := s.rowOf(cluster).Update(ctx, func(terms *Terms) error {
		term, found := (*terms)[cluster]
		if found && term.From <= until {
			term.From = until + 1
			term.Newest++ // That is how adapters tell the later of two terms.
			(*terms)[cluster] = term
		}
		return nil
	})
	if err != nil {
		return Term{}, fmt.Errorf("change the term of cluster %q: %w", cluster, err)
	}
	return terms[cluster], nil
}

// All returns the terms of the clusters that are not idle.
func (s *Store) All(ctx context.Context) (Terms, error) {
	all := Terms{}
	rows := []table.Range{{Start: []byte(rowKey(0)), Stop: []byte(rowKey(rowCount))}}
	err := s.table.Scan(ctx, rows, table.Filter{}, func(row table.Row) error {
		maps.Copy(all, control.Decode[Terms](row.Cells[0].Value))
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the elected replicas: %w", err)
	}
	s.dropIdle(all)
	return all, nil
}
