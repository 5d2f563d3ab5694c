//go:build integration

package recovery

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage"
	"github.com/promtsd/promtsd/tests/cluster"
)

func TestOurTablesFollowTheDataTablesTTL(t *testing.T) {
	t.Parallel()
	hbase, name := shared.Get(t), cluster.TableName()
	open(t, hbase, storage.Options{DataTable: name})
	ttl := func(table, family string) string {
		attributes, err := hbase.Family(table, family)
		require.NoError(t, err)
		return attributes["TTL"]
	}
	for _, step := range []struct{ data, index string }{{"86400", "259200"}, {"2147483647", "2147483647"}} {
		require.NoError(t, hbase.AlterFamily(name, "t", "TTL", step.data))
		followed := func() bool { return ttl(name+"-extra", "t") == step.data && ttl(name+"-index", "i") == step.index }
		require.Eventually(t, followed, time.Minute, 200*time.Millisecond)
		require.Equal(t, "2147483647", ttl(name+"-journal", "j"))
	}
}
