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

// Sort adds the leaders' points to batch and holds the standbys'. Those for which no leader vouches it stores or drops itself.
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
	timeout := t.Config().FailoverTimeout.Milliseconds()
	vouchedFrom := term.SettledBefore(timeout)
	if sent.replica == term.Leader {
		vouchedFrom = term.SeamEnd(timeout)
	}
	if sent.earliest < vouchedFrom {
		unvouched := newSamples(sent.replica)
		defer unvouched.recycle()
		sent.moveBefore(vouchedFrom, unvouched)
		if err := t.fillGaps(ctx, c, unvouched); err != nil {
			return err
		}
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
