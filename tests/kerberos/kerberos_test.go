//go:build integration

package kerberos

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/storage/hbase"
	"github.com/promtsd/promtsd/storage/hbase/kerberos"
	"github.com/promtsd/promtsd/storage/table/tabletest"
	"github.com/promtsd/promtsd/tests/cluster"
)

func TestASecuredCluster(t *testing.T) {
	s := startSite(t, "authentication,integrity,privacy")
	s.makeTables(t)
	for _, protection := range []kerberos.Protection{kerberos.Privacy, kerberos.Integrity, kerberos.Authentication} {
		options := kerberos.Options{Keytab: s.keytab, Protection: protection}
		t.Run(protection.String(), func(t *testing.T) {
			t.Run("tables", func(t *testing.T) { tabletest.Run(t, s.open(t, options), cluster.TableName()) })
			t.Run("concurrent calls", func(t *testing.T) { s.concurrentCalls(t, options) })
			t.Run("round trip", func(t *testing.T) { s.roundTrip(t, protection) })
		})
	}
	t.Run("each type of key", s.eachTypeOfKey)
	t.Run("a stock TSD reads", s.stockReads)
	t.Run("kinit", s.kinit)
	t.Run("mistakes", s.mistakes)
	t.Run("expiry in an outage", s.expiryInAnOutage)
}

func TestAServerWithASubkey(t *testing.T) {
	s := startSite(t, "privacy", "-Dsun.security.krb5.acceptor.subkey=true")
	// The server offers more than is asked for, which is welcome.
	store := s.open(t, kerberos.Options{Keytab: s.keytab, Protection: kerberos.Integrity})
	s.writeAndRead(t, store, strings.Repeat("large", 1<<20))
}

func (s *site) writeAndRead(t *testing.T, store *hbase.Store, value string) {
	require.NoError(t, s.write(t, store, t.Name(), []byte(value)))
	got, err := s.read(t, store, t.Name())
	require.NoError(t, err)
	require.Zero(t, strings.Compare(value, got), "the value came back changed") // It is too long to print.
}

func (s *site) concurrentCalls(t *testing.T, options kerberos.Options) {
	// Retries would hide a dropped connection, and only the log tells of it.
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	store, err := hbase.Open(t.Context(), hbase.Options{
		Quorum: s.hbase.Quorum, Kerberos: kerberos.New(options), Logger: slog.New(slog.NewTextHandler(log, nil)),
	})
	require.NoError(t, err)
	defer store.Close()

	var calls errgroup.Group
	for i := range 3000 {
		calls.Go(func() error {
			key := fmt.Sprint(options.Protection, i)
			value := key + strings.Repeat("v", i)
			if err := s.write(t, store, key, []byte(value)); err != nil {
				return err
			}
			got, err := s.read(t, store, key)
			if err == nil && got != value {
				return fmt.Errorf("row %s came back changed", key)
			}
			return err
		})
	}
	require.NoError(t, calls.Wait())
	logged, err := os.ReadFile(log.Name())
	require.NoError(t, err)
	require.NotContains(t, string(logged), "Dropped a connection")
}

// makeTables leaves the round trips tables that are not their own, and so no rights but those granted.
func (s *site) makeTables(t *testing.T) {
	process := cluster.RunPromtsd(t, append(s.hbase.Flags("tsdb"), "--hbase.keytab="+s.makerKeytab)...)
	require.NoError(t, process.Terminate())
}

// roundTrip takes the settings from flags, but under privacy from a site's opentsdb.conf.
func (s *site) roundTrip(t *testing.T, protection kerberos.Protection) {
	flags := append(s.hbase.Flags("tsdb"), "--hbase.keytab="+s.keytab, "--web.enable-admin-api")
	if protection == kerberos.Privacy {
		flags = append(flags, siteConfig(t))
	} else {
		flags = append(flags, "--hbase.principal=metrics", "--hbase.protection="+protection.String())
	}
	process := cluster.RunPromtsd(t, flags...)
	server := adaptertest.At(process.URL)
	restart := func() {
		require.NoError(t, process.Terminate())
		require.NoError(t, process.Restart())
	}
	metric, now := protection.String(), time.Now().Unix()
	requireSum := func(want int) {
		reply := server.Get(t, fmt.Sprintf("/api/v1/query?time=%d&query=sum(sum_over_time(%s[3h]))", now, metric))
		require.Contains(t, reply, fmt.Sprintf(`,"%d"]`, want))
	}

	points := make([]adaptertest.Point, 2000)
	for i := range points {
		tags := map[string]string{"host": fmt.Sprint("h", i%4)}
		points[i] = adaptertest.Point{Metric: metric, Timestamp: now - 7200 + int64(i), Value: 1, Tags: tags}
	}
	server.MustPut(t, points...)
	restart()
	requireSum(2000)

	corrected := points[0]
	corrected.Value = 8
	server.MustPut(t, corrected)
	status, reply := server.Do(t, http.MethodPost, "/api/v1/admin/tsdb/delete_series?match[]="+metric+"%7Bhost=%22h1%22%7D", "")
	require.Equal(t, http.StatusNoContent, status, reply)
	restart()
	requireSum(2000 + 7 - 500)
	require.NotContains(t, process.Logs(), "AccessDenied")
	require.NotContains(t, process.Logs(), "Dropped a connection")
}

func siteConfig(t *testing.T) (flag string) {
	path := filepath.Join(t.TempDir(), "opentsdb.conf")
	text := `tsd.core.auto_create_metrics = true
hbase.security.auth.enable = true
hbase.security.authentication = kerberos
hbase.kerberos.regionserver.principal = hbase/_HOST@` + cluster.Realm + `
hbase.rpc.protection = privacy
`
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return "--opentsdb.config=" + path
}

func (s *site) eachTypeOfKey(t *testing.T) {
	config, err := os.ReadFile(s.kdc.Config)
	require.NoError(t, err)
	for _, kind := range []string{
		"aes128-cts-hmac-sha1-96", "aes256-cts-hmac-sha1-96", "aes128-cts-hmac-sha256-128", "aes256-cts-hmac-sha384-192",
	} {
		t.Run(kind, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "krb5.conf")
			text := strings.Replace(string(config), "\n", "\n default_tgs_enctypes = "+kind+"\n", 1)
			require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
			t.Setenv("KRB5_CONFIG", path)
			s.writeAndRead(t, s.open(t, kerberos.Options{Keytab: s.keytab}), kind)
		})
	}
}

func (s *site) kinit(t *testing.T) {
	cache := filepath.Join(t.TempDir(), "cache")
	t.Setenv("KRB5CCNAME", "FILE:"+cache)
	client := kerberos.New(kerberos.Options{Principal: "metrics"})
	require.NoError(t, s.kdc.Kinit("metrics", s.keytab, cache, "-l", "4s"))
	require.NoError(t, s.writeAnew(t, client))
	time.Sleep(4 * time.Second)
	require.ErrorContains(t, s.writeAnew(t, client), "has expired")
	require.NoError(t, s.kdc.Kinit("metrics", s.keytab, cache))
	require.NoError(t, s.writeAnew(t, client))

	other := kerberos.New(kerberos.Options{Principal: "other"})
	require.ErrorContains(t, s.writeAnew(t, other), "is for metrics@"+cluster.Realm+", not for other")
}

func (s *site) expiryInAnOutage(t *testing.T) {
	const life = 6 * time.Second
	require.NoError(t, s.kdc.Admin("modprinc", "-maxlife", life.String(), "metrics"))
	client := kerberos.New(kerberos.Options{Keytab: s.keytab})
	store, err := hbase.Open(t.Context(), hbase.Options{Quorum: s.hbase.Quorum, Kerberos: client})
	require.NoError(t, err)
	defer store.Close()

	s.kdc.Kill()
	require.NoError(t, s.writeAnew(t, client), "a ticket that is held needs no KDC")
	time.Sleep(life)
	require.NoError(t, s.write(t, store, "row", []byte("value")), "a connection outlives its ticket")
	require.ErrorContains(t, s.writeAnew(t, client), "no KDC answers")

	require.NoError(t, s.kdc.Restart())
	require.Eventually(t, func() bool { return s.writeAnew(t, client) == nil }, 20*time.Second, 100*time.Millisecond)
}
