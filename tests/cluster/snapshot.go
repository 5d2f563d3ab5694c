package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tsuna/gohbase/pb"
)

// Snapshot flushes a table, takes HBase's own snapshot of it, and waits for its end.
func (h *HBase) Snapshot(table, name string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	snapshot := &pb.SnapshotDescription{Name: &name, Table: &table, Type: pb.SnapshotDescription_FLUSH.Enum()}
	err := h.askMaster(ctx, "Snapshot", &pb.SnapshotRequest{Snapshot: snapshot}, new(pb.SnapshotResponse))
	if err != nil {
		return err
	}
	return poll(func(ctx context.Context) error {
		var status pb.IsSnapshotDoneResponse
		if err := h.askMaster(ctx, "IsSnapshotDone", &pb.IsSnapshotDoneRequest{Snapshot: snapshot}, &status); err != nil {
			return finalError{err}
		}
		if !status.GetDone() {
			return fmt.Errorf("the snapshot %s has not ended", name)
		}
		return nil
	})
}

// CloneSnapshot makes a new table from a snapshot, and waits until it serves.
func (h *HBase) CloneSnapshot(name, table string) error {
	// To the master, a clone is a restore to a table that does not exist.
	snapshot := &pb.SnapshotDescription{Name: &name, Table: &table}
	if err := h.procedure("RestoreSnapshot", &pb.RestoreSnapshotRequest{Snapshot: snapshot}); err != nil {
		return err
	}
	return poll(func(context.Context) error {
		regions, err := h.Regions(table)
		if err != nil {
			return err
		}
		if len(regions) == 0 || slices.ContainsFunc(regions, func(r Region) bool { return r.Server < 0 }) {
			return errors.New("the clone's regions are not all open")
		}
		return nil
	})
}

// DropTable disables a table and deletes it. Its snapshots stay.
func (h *HBase) DropTable(table string) error {
	if err := h.procedure("DisableTable", &pb.DisableTableRequest{TableName: tableName(table)}); err != nil {
		return err
	}
	return h.procedure("DeleteTable", &pb.DeleteTableRequest{TableName: tableName(table)})
}
