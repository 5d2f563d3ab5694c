//go:build integration

package kerberos

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/storage/hbase"
	"github.com/promtsd/promtsd/storage/hbase/kerberos"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/tests/cluster"
)

// site is a realm and its cluster. The user metrics has only the documented grant.
type site struct {
	kdc                 *cluster.KDC
	hbase               *cluster.SecuredHBase
	keytab, makerKeytab string
	// table exists, with the family t.
	table string
}

func startKDC(t *testing.T, environment ...string) *cluster.KDC {
	kdc, err := cluster.StartKDC(environment...)
	require.NoError(t, err)
	t.Cleanup(kdc.Close)
	t.Setenv("KRB5_CONFIG", kdc.Config)
	t.Setenv("KRB5CCNAME", kdc.Dir+"/no-cache")
	return kdc
}

func startSite(t *testing.T, protections string, javaFlags ...string) *site {
	s := &site{kdc: startKDC(t), table: cluster.TableName()}
	var err error
	s.hbase, err = cluster.StartSecuredHBase(s.kdc, protections, cluster.HBaseOptions{JVM: cluster.JVM{Flags: javaFlags}})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.hbase.Logs())
		}
		s.hbase.Close()
	})
	s.keytab = s.add(t, "metrics")
	require.NoError(t, s.hbase.Grant("metrics", "default"))
	// Another user makes the table, because its maker would get every right to it.
	require.NoError(t, s.hbase.Grant("maker", "default"))
	s.makerKeytab = s.add(t, "maker")
	store := s.open(t, kerberos.Options{Keytab: s.makerKeytab})
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.NoError(c, store.Create(t.Context(), table.Spec{Name: s.table, Families: []string{"t"}}))
	}, time.Minute, 100*time.Millisecond)
	return s
}

func (s *site) add(t *testing.T, principal string, options ...string) (keytab string) {
	keytab, err := s.kdc.Add(principal, options...)
	require.NoError(t, err)
	return keytab
}

func (s *site) open(t *testing.T, options kerberos.Options) *hbase.Store {
	store, err := hbase.Open(t.Context(), hbase.Options{Quorum: s.hbase.Quorum, Kerberos: kerberos.New(options)})
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	return store
}

// writeAnew writes a row over new connections.
func (s *site) writeAnew(t *testing.T, client *kerberos.Client) error {
	store, err := hbase.Open(t.Context(), hbase.Options{Quorum: s.hbase.Quorum, Kerberos: client})
	if err != nil {
		return err
	}
	defer store.Close()
	return s.write(t, store, "row", []byte("value"))
}

func (s *site) write(t *testing.T, store *hbase.Store, key string, value []byte) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cell := table.Cell{Family: "t", Qualifier: []byte("q"), Value: value, Timestamp: time.Now().UnixMilli()}
	return store.Table(s.table).Mutate(ctx, []table.Mutation{{Key: []byte(key), Put: []table.Cell{cell}}})
}

func (s *site) read(t *testing.T, store *hbase.Store, key string) (value string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err = store.Table(s.table).Get(ctx, [][]byte{[]byte(key)}, table.Filter{}, func(_ int, row table.Row) error {
		value = string(row.Cells[0].Value)
		return nil
	})
	return value, err
}
