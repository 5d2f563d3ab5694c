package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"

	"github.com/promtsd/promtsd/storage/head"
)

var (
	// ErrNewerFormat reports data that a later release has written.
	ErrNewerFormat = errors.New("the data has a newer format than this promtsd knows: run a newer one")
	// ErrSuperseded reports that another adapter has moved the checkpoint.
	ErrSuperseded = errors.New("another adapter has flushed the partition")

	errDamagedCheckpoint = errors.New("the checkpoint is damaged")
	errFormat1           = errors.New("nothing can be set aside until every adapter of the last release has stopped")
)

// checkpoint says how much of a partition is flushed. It is one cell, changed
// only by compare-and-set, and once parsed it never changes.
type checkpoint struct {
	// Flushes counts the finished plans.
	Flushes uint32 `json:"flushes"`
	// Timestamp and Number are those of the last of them.
	Timestamp int64  `json:"stamp"`
	Number    uint32 `json:"number"`
	// Newest is the latest instant of any point flushed.
	Newest  int64             `json:"newest"`
	Cursors map[uint64]cursor `json:"cursors,omitempty"` // by writer
	// Plan is the flush that is under way, if any.
	Plan *storedPlan `json:"plan,omitempty"`

	// Format 1 has none of these. Fence and Ahead are those of the last plan.
	Fence      head.Ticket  `json:"horizon,omitempty"`
	Ahead      rowsAhead    `json:"ahead,omitzero"`
	Unreadable stretches    `json:"unreadable,omitempty"`
	Refused    []RefusedRow `json:"refused,omitempty"`

	stored []byte
}

// cursor is how far one writer's records are flushed.
type cursor struct {
	Through uint64 `json:"through"`
	// Records up to Deleted are gone; the rest up to Through may remain.
	Deleted uint64 `json:"deleted"`
	// Timestamp is that of the flush that last moved the cursor.
	Timestamp int64 `json:"stamp"`
}

// storedPlan is all that decides which points a flush writes and with what timestamp, so
// that whoever carries it out, and however often, writes the same ones.
type storedPlan struct {
	// Cut is each writer's last record that the plan includes.
	Cut       cursors `json:"cut"`
	Timestamp int64   `json:"stamp"`
	Shared    bool    `json:"shared,omitempty"`
	// Fence is the plan's ticket, or 0 in format 1.
	Fence head.Ticket `json:"horizon,omitempty"`
	Ahead rowsAhead   `json:"ahead,omitzero"`
}

func (p *storedPlan) isFormat1() bool { return p.Fence == 0 }

// version rises when a plan is made, and when it is finished.
func (c *checkpoint) version() uint64 {
	if c.Plan != nil {
		return 2*uint64(c.Flushes) + 1
	}
	return 2 * uint64(c.Flushes)
}

// highestFence is 0 while the checkpoint is in format 1.
func (c *checkpoint) highestFence() head.Ticket {
	if c.Plan != nil {
		return max(c.Fence, c.Plan.Fence)
	}
	return c.Fence
}

// covers reports a record that a finished flush has taken.
func (c *checkpoint) covers(id head.RecordID) bool {
	return id.Sequence <= c.Cursors[id.Writer].Through
}

// voids reports a record that, unless it is covered, came too late to take its turn.
func (c *checkpoint) voids(id head.RecordID) bool {
	return obeysFences(id.Writer) && id.Ticket < c.Fence
}

// A cursor lets scans skip a writer's deleted records. This outlasts HBase's
// weekly major compaction, which removes their markers.
const cursorLife = 30 * 24 * time.Hour

// keepsCursor decides on the cursor of a writer whose records are all deleted.
func (c *checkpoint) keepsCursor(writer uint64, at cursor) bool {
	// With no fence, nothing else would tell an absent adapter that the records are flushed.
	if c.Fence == 0 || c.Unreadable.hasWriter(writer) {
		return true
	}
	return !isCarrier(writer) && c.Timestamp-at.Timestamp < cursorLife.Milliseconds()
}

// formatDigit begins a checkpoint of format 2. That is no JSON, so an adapter of
// format 1 stops at it, where it would drop the fields that it does not know.
const formatDigit = '2'

func parseCheckpoint(stored []byte) (*checkpoint, error) {
	hasLaterDigit := len(stored) > 1 && formatDigit < stored[0] && stored[0] <= '9' && stored[1] == '{'
	if hasLaterDigit {
		return nil, ErrNewerFormat
	}
	c := &checkpoint{stored: stored}
	if err := json.Unmarshal(bytes.TrimPrefix(stored, []byte{formatDigit}), c); err != nil {
		return nil, errDamagedCheckpoint
	}
	return c, nil
}

func (c *checkpoint) encode() ([]byte, error) {
	text, err := json.Marshal(c)
	if c.highestFence() > 0 {
		text = append([]byte{formatDigit}, text...)
	}
	return text, err
}
