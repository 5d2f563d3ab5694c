package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tsuna/gohbase/pb"
)

// Syncs lists how each of a table's entries in the write-ahead log was synced:
// "hsync" forces it to disk, and "hflush" does not. A write that skipped the log
// or awaits its sync is not listed. The cluster must have been started with WitnessedLog.
func (h *HBase) Syncs(table string) ([]string, error) {
	noted, err := os.ReadFile(filepath.Join(h.Dir, "syncs-"+table))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strings.Fields(string(noted)), err
}

// Alter sets an attribute of a table, such as DURABILITY, and waits until it is in force.
func (h *HBase) Alter(table, attribute, value string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var found pb.GetTableDescriptorsResponse
	request := &pb.GetTableDescriptorsRequest{TableNames: []*pb.TableName{tableName(table)}}
	if err := h.askMaster(ctx, "GetTableDescriptors", request, &found); err != nil {
		return err
	}
	if len(found.TableSchema) == 0 {
		return fmt.Errorf("there is no table %s", table)
	}
	schema := found.TableSchema[0]
	isOld := func(p *pb.BytesBytesPair) bool { return string(p.First) == attribute }
	schema.Attributes = slices.DeleteFunc(schema.Attributes, isOld)
	schema.Attributes = append(schema.Attributes, &pb.BytesBytesPair{First: []byte(attribute), Second: []byte(value)})
	return h.procedure("ModifyTable", &pb.ModifyTableRequest{TableName: schema.TableName, TableSchema: schema})
}
