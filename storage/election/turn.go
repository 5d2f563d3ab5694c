package election

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/promtsd/promtsd/storage/control"
)

const (
	// turnPatience is how long a replica waits for another's turn. An adapter that dies never ends its own.
	turnPatience = 5 * time.Second
	turnPoll     = 50 * time.Millisecond
)

// turn is one replica's right to store samples for which no leader vouches. All its requests share it.
type turn struct {
	Replica string `json:"replica"`
	// ID keeps the users of a turn that was taken from them from ending the next.
	ID    uint64 `json:"id"`
	Users int    `json:"users"`
}

// turns is by cluster.
type turns map[string]turn

// InTurn runs work while no adapter does so for another replica of the cluster. So two that each
// find a gap do not both fill it. That holds for work that takes less than turnPatience.
func (s *Store) InTurn(ctx context.Context, cluster, replica string, work func() error) error {
	if err := s.health.Writable(ctx); err != nil {
		return err
	}
	row := control.Record[turns]{Rows: s.table, Key: rowKey(rowCount + rowNumber(cluster))}
	id, err := joinTurn(ctx, row, cluster, replica)
	if err != nil {
		return fmt.Errorf("wait for a turn in cluster %q: %w", cluster, err)
	}
	defer leaveTurn(ctx, row, cluster, id)
	return work()
}

func joinTurn(ctx context.Context, row control.Record[turns], cluster, replica string) (id uint64, err error) {
	began := time.Now()
	for {
		stored, err := row.Update(ctx, func(all *turns) error {
			if *all == nil {
				*all = turns{}
			}
			current := (*all)[cluster]
			switch {
			case current.Replica == replica:
				current.Users++
			case current.Users == 0 || time.Since(began) > turnPatience:
				current = turn{Replica: replica, ID: rand.Uint64(), Users: 1}
			}
			(*all)[cluster] = current
			return nil
		})
		if err != nil {
			return 0, err
		}
		if stored[cluster].Replica == replica {
			return stored[cluster].ID, nil
		}
		select {
		case <-time.After(turnPoll):
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// leaveTurn reports no failure, since that only makes the next replica wait.
func leaveTurn(ctx context.Context, row control.Record[turns], cluster string, id uint64) {
	_, _ = row.Update(ctx, func(all *turns) error {
		current, found := (*all)[cluster]
		if !found || current.ID != id {
			return nil
		}
		current.Users--
		(*all)[cluster] = current
		if current.Users == 0 {
			delete(*all, cluster)
		}
		return nil
	})
}
