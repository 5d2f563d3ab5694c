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
	return h.alter(table, func(schema *pb.TableSchema) { schema.Attributes = withAttribute(schema.Attributes, attribute, value) })
}

// AlterFamily is Alter for an attribute of one family, such as TTL.
func (h *HBase) AlterFamily(table, family, attribute, value string) error {
	return h.alter(table, func(schema *pb.TableSchema) {
		for _, f := range schema.ColumnFamilies {
			if string(f.Name) == family {
				f.Attributes = withAttribute(f.Attributes, attribute, value)
			}
		}
	})
}

func withAttribute(pairs []*pb.BytesBytesPair, name, value string) []*pb.BytesBytesPair {
	pairs = slices.DeleteFunc(pairs, func(p *pb.BytesBytesPair) bool { return string(p.First) == name })
	return append(pairs, &pb.BytesBytesPair{First: []byte(name), Second: []byte(value)})
}

func (h *HBase) alter(table string, change func(*pb.TableSchema)) error {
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
	change(schema)
	return h.procedure("ModifyTable", &pb.ModifyTableRequest{TableName: schema.TableName, TableSchema: schema})
}
