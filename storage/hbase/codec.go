package hbase

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/tsuna/gohbase/pb"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/table"
)

// sanityChecks is the setting without which a master accepts a codec that it cannot load.
const sanityChecks = "hbase.table.sanity.checks"

// codecsFor lists the codecs to offer the master, best first. A table whose
// codec is missing never opens, so without the master's checks only Java's own is safe.
func (a *admin) codecsFor(ctx context.Context, master *conn, spec table.Spec) ([]string, error) {
	if spec.Transient {
		return []string{"NONE"}, nil
	}
	checks, err := checksTables(ctx, master, a.version.get())
	if err != nil {
		return nil, err
	}
	if !checks {
		a.logger.Info("HBase's master is not known to check codecs, so a new table gets GZ",
			"table", spec.Name, "setting", sanityChecks)
		return []string{"GZ", "NONE"}, nil
	}
	codecs := []string{"ZSTD", "SNAPPY", "LZ4", "LZO", "GZ", "NONE"}
	if !a.version.get().knowsZSTD() {
		return codecs[1:], nil
	}
	return codecs, nil
}

// checksTables finds out whether the master's checks are on, which no call reveals. It
// describes a table with no families, in a request that fails either way. Only a refusal
// by the checks names their setting.
func checksTables(ctx context.Context, master *conn, v version) (bool, error) {
	schema := &pb.TableSchema{TableName: tableName("promtsd-probe-" + rand.Text())}
	var err error
	switch {
	case v.atLeast(2, 0):
		err = runProcedure(ctx, master, "CreateTable", &pb.CreateTableRequest{TableSchema: schema})
	case v.atLeast(1, 2):
		// HBase 1.2 would create such a table, but it cannot alter one that does not exist.
		err = runProcedure(ctx, master, "ModifyTable", &pb.ModifyTableRequest{TableName: schema.TableName, TableSchema: schema})
	default:
		return false, nil
	}
	refusal, answered := errors.AsType[exception](err)
	isFinal := retry.IsPermanent(err) || refusal.class == "TableNotFoundException"
	if answered && isFinal {
		return strings.Contains(refusal.message, sanityChecks), nil
	}
	return false, err
}
