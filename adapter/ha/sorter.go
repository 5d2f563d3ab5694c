package ha

import (
	"context"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/journal"
)

// Sorter takes those points of one request that replicas have sent. The zero value is empty.
type Sorter struct {
	byReplica map[Replica]*samples
	// A request is nearly always one replica's, so the last is tried first.
	last        Replica
	lastSamples *samples
}

// Add takes a point, and copies its blob.
func (s *Sorter) Add(from Replica, series head.Series, p format.Point, blob []byte) {
	if from != s.last {
		s.turnTo(from)
	}
	s.lastSamples.add(series, p, blob)
}

func (s *Sorter) turnTo(from Replica) {
	if s.byReplica == nil {
		s.byReplica = map[Replica]*samples{}
	}
	if s.byReplica[from] == nil {
		s.byReplica[from] = newSamples(from.names.Value().replica)
	}
	s.last = from
	s.lastSamples = s.byReplica[from]
}

// Sort adds to batch the points that are to be stored now, and holds or drops the rest.
func (t *Tracker) Sort(ctx context.Context, s *Sorter, batch *journal.Batch) error {
	for replica, sent := range s.byReplica {
		if err := t.sort(ctx, t.admittedCluster(replica.names.Value().cluster), sent, batch); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tracker) sort(ctx context.Context, c *cluster, sent *samples, batch *journal.Batch) error {
	term, err := t.termFor(ctx, c, sent)
	if err != nil {
		return err
	}
	judgedBefore := term.From
	if sent.replica != term.Leader {
		judgedBefore = term.SettledBefore(t.Config().FailoverTimeout.Milliseconds())
	}
	if sent.earliest < judgedBefore {
		unvouched := newSamples(sent.replica)
		defer unvouched.recycle()
		sent.moveBefore(judgedBefore, unvouched)
		before := batch.Len()
		if err := fillGaps(ctx, t.options.DB, unvouched, batch); err != nil {
			return err
		}
		c.deduplicated.Add(int64(len(unvouched.entries) - (batch.Len() - before)))
	}
	if sent.replica != term.Leader && len(sent.entries) > 0 {
		t.hold(c, sent)
		return nil
	}
	for _, e := range sent.entries {
		sent.appendTo(batch, e)
	}
	sent.recycle()
	return nil
}
