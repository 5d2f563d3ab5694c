//go:build integration

package versions

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/tests/cluster"
)

// newTables checks what a first start makes, and that it follows a TTL.
func (s site) newTables(t *testing.T) {
	name, store := "site:"+cluster.TableName(), s.open(t)
	server := cluster.RunPromtsd(t, s.hbase.Flags(name)...)
	require.Regexp(t, `Found HBase.*version=`+s.version, server.Logs())
	require.Equal(t, s.settings[sanityChecks] == "false", strings.Contains(server.Logs(), sanityChecks), server.Logs())

	for suffix, family := range map[string]string{"": "t", "-uid": "id", "-extra": "t", "-index": "i", "-journal": "j"} {
		// No cluster here both checks codecs and has a better one.
		codec := "GZ"
		if suffix == "-journal" {
			codec = "NONE"
		}
		attributes := s.family(t, name+suffix, family)
		require.Equal(t, codec, attributes["COMPRESSION"], suffix)
		require.Equal(t, s.encoding, attributes["DATA_BLOCK_ENCODING"], suffix)
		keys(t, store.Table(name+suffix), []table.Range{{}}, table.Filter{})
	}
	tables, err := s.hbase.Tables()
	require.NoError(t, err)
	require.Len(t, tables, 5, "The question about the master's checks must leave no table behind.")

	require.NoError(t, s.hbase.AlterFamily(name, "t", "TTL", "86400"))
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		require.Equal(t, "86400", s.family(t, name+"-extra", "t")["TTL"])
		require.Equal(t, "259200", s.family(t, name+"-index", "i")["TTL"])
	}, patience, 200*time.Millisecond)
	require.Equal(t, "2147483647", s.family(t, name+"-journal", "j")["TTL"])

	// A descriptor changes before its regions do, so see a cell expire too.
	extra := store.Table(name + "-extra")
	old := table.Cell{Family: "t", Value: []byte("v"), Timestamp: time.Now().Add(-48 * time.Hour).UnixMilli()}
	fresh := table.Cell{Family: "t", Value: []byte("v")}
	puts := []table.Mutation{{Key: []byte("old"), Put: []table.Cell{old}}, {Key: []byte("fresh"), Put: []table.Cell{fresh}}}
	require.NoError(t, extra.Mutate(t.Context(), puts))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		require.Equal(c, []string{"fresh"}, keys(t, extra, []table.Range{{}}, table.Filter{}))
	}, patience, 200*time.Millisecond)
	require.NotContains(t, server.Logs(), "Cannot follow")
}

// keys lists the rows of a scan.
func keys(t *testing.T, rows table.Table, ranges []table.Range, filter table.Filter) (found []string) {
	require.NoError(t, rows.Scan(t.Context(), ranges, filter, func(row table.Row) error {
		found = append(found, string(row.Key))
		return nil
	}))
	return found
}

// deletedGaps reads rows whose delete marker sorts behind a newer cell with an empty
// qualifier. Some releases leave that marker out of a raw scan with a filter.
func (s site) deletedGaps(t *testing.T) {
	name, store := cluster.TableName(), s.open(t)
	require.NoError(t, store.Create(t.Context(), table.Spec{Name: name, Families: []string{"t"}}))
	rows := store.Table(name)
	ranges := []table.Range{table.Prefix([]byte("a")), table.Prefix([]byte("c"))}
	put := func(qualifier string, stamp int64) {
		cells := []table.Cell{{Family: "t", Qualifier: []byte(qualifier), Value: []byte("v"), Timestamp: stamp}}
		puts := []table.Mutation{{Key: []byte("a"), Put: cells}, {Key: []byte("c"), Put: cells}}
		require.NoError(t, rows.Mutate(t.Context(), puts))
	}
	put("deleted", 10)
	require.NoError(t, rows.DeleteRanges(t.Context(), ranges))
	put("", 20)
	put("", 30)

	var cells []string
	require.NoError(t, rows.Scan(t.Context(), ranges, table.Filter{DeletedGaps: true}, func(row table.Row) error {
		for _, cell := range row.Cells {
			cells = append(cells, fmt.Sprintf("%s:%s@%d", row.Key, cell.Qualifier, cell.Timestamp))
		}
		return nil
	}))
	require.Equal(t, []string{"a:@30", "c:@30"}, cells)
}
