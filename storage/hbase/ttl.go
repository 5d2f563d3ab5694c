package hbase

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/proto"

	"github.com/promtsd/promtsd/storage/table"
)

// forever is HBase's TTL for cells that never expire.
const forever = math.MaxInt32

// ttlOf returns the longest that any family of a table keeps a cell, in seconds.
func ttlOf(schema *pb.TableSchema) int64 {
	longest := int64(0)
	for _, family := range schema.ColumnFamilies {
		// A family with a minimum number of versions keeps those past its TTL.
		versions := attribute(family, "MIN_VERSIONS")
		keepsVersions := versions != "" && versions != "0"
		ttl, err := strconv.ParseInt(attribute(family, "TTL"), 10, 64)
		if err != nil || keepsVersions {
			return forever
		}
		longest = max(longest, ttl)
	}
	return longest
}

func attribute(family *pb.ColumnFamilySchema, name string) string {
	for _, pair := range family.Attributes {
		if string(pair.First) == name {
			return string(pair.Second)
		}
	}
	return ""
}

// followTTL gives a table the TTL of the one that it expires with, if it has another.
func (w *settingsWatcher) followTTL(
	ctx context.Context, master *conn, follower, leader *pb.TableSchema, expiry table.Expiry,
) error {
	if follower == nil || leader == nil {
		return nil
	}
	wanted := min(ttlOf(leader)+int64(expiry.Margin.Seconds()), forever)
	if ttlOf(follower) == wanted {
		return nil
	}
	for _, stored := range follower.ColumnFamilies {
		family := proto.CloneOf(stored)
		family.Attributes = slices.DeleteFunc(family.Attributes, func(pair *pb.BytesBytesPair) bool {
			return string(pair.First) == "TTL" || string(pair.First) == "MIN_VERSIONS"
		})
		ttl := &pb.BytesBytesPair{First: []byte("TTL"), Second: strconv.AppendInt(nil, wanted, 10)}
		family.Attributes = append(family.Attributes, ttl)
		request := &pb.ModifyColumnRequest{TableName: follower.TableName, ColumnFamilies: family}
		if err := runProcedure(ctx, master, "ModifyColumn", request); err != nil {
			return fmt.Errorf("give table %s the TTL of %s: %w", follower.TableName.Qualifier, expiry.With, err)
		}
	}
	w.logger.Info("Set a table's TTL to follow the data table's",
		"table", string(follower.TableName.Qualifier), "seconds", wanted)
	return nil
}
