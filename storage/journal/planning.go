package journal

import (
	"bytes"
	"context"
	"slices"
	"time"
)

// PlanOptions says how to flush.
type PlanOptions struct {
	// Shared says that stock TSDs may write to the tables.
	Shared bool
	// Drop holds the keys of refused rows and unreadable stretches that an operator gives up.
	Drop [][]byte
}

func (o *PlanOptions) drops(key []byte) bool { return containsKey(o.Drop, key) }

func containsKey(keys [][]byte, key []byte) bool {
	return slices.ContainsFunc(keys, func(listed []byte) bool { return bytes.Equal(listed, key) })
}

// Plan returns the partition's unfinished plan, or else makes one of all that
// is acknowledged so far. It returns nil if there is nothing to flush.
func (p *Partition) Plan(ctx context.Context, options PlanOptions) (*Plan, error) {
	var at *checkpoint
	var next *storedPlan
	err := p.betweenCommits(func() (err error) {
		at, next, err = p.draftPlan(ctx, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	if at.Plan != nil {
		return p.beginPlan(ctx, at, true, options)
	}
	// The last flush may have ended between its checkpoint and its sweep.
	if err := p.table.sweep(ctx, at); err != nil {
		return nil, err
	}
	if next == nil {
		return nil, nil
	}
	withPlan := *at
	withPlan.Plan = next
	if err := p.replaceCheckpoint(ctx, at.stored, &withPlan); err != nil {
		return nil, err
	}
	return p.beginPlan(ctx, &withPlan, false, options)
}

// draftPlan returns the checkpoint and, if it needs one, a plan for all that is acknowledged so far.
func (p *Partition) draftPlan(ctx context.Context, options PlanOptions) (*checkpoint, *storedPlan, error) {
	if err := p.follow(ctx); err != nil {
		return nil, nil, err
	}
	if err := p.mendCheckpoint(ctx); err != nil {
		return nil, nil, err
	}
	at := p.follower.current()
	if at.Plan != nil { // The scan may have passed some of its records before they were written.
		return at, nil, p.follow(ctx)
	}
	if len(p.follower.cut(maxTicket)) == 0 && len(options.Drop) == 0 {
		return at, nil, nil
	}

	order := p.journal.order
	next := &storedPlan{Shared: options.Shared}
	limit := order.highest()
	// Adapters of format 1 could not read a checkpoint with a fence.
	if at.Fence > 0 || !p.journal.options.Format1() {
		ticket, err := order.nextTicket(ctx)
		if err != nil {
			return nil, nil, err
		}
		next.Fence = ticket
		limit = ticket
	}
	raised, err := order.changeFence(ctx, p.table.number, func(f *fence) { f.Ticket = max(f.Ticket, next.Fence) })
	if err != nil {
		return nil, nil, err
	}
	// A scan can pass one writer, who then commits, and reach another's later
	// record. A cut with only the later one would let the earlier overwrite it.
	// So the cut stops at the tickets known by now, and a second scan completes it.
	if err := p.follow(ctx); err != nil {
		return nil, nil, err
	}
	next.Cut = p.follower.cut(limit)
	return at, next, next.chooseTimestamps(ctx, &p.journal.options, at, raised.Reserved)
}

func (p *Partition) beginPlan(ctx context.Context, at *checkpoint, resumed bool, options PlanOptions) (*Plan, error) {
	narrowed, err := instantsUpTo(ctx, &p.journal.options, p.follower.unknownTimes().Through)
	if err != nil {
		return nil, err
	}
	points, unknown, err := p.follower.beginFlush(at, narrowed)
	if err != nil {
		return nil, err
	}
	return &Plan{
		Number:  max(at.Number+1, uint32(time.UnixMilli(at.Plan.Timestamp).Unix())),
		Shared:  at.Plan.Shared,
		Resumed: resumed,

		partition: p, checkpoint: at, options: options, points: points, unknown: unknown, newest: at.Newest,
	}, nil
}
