//go:build integration

package kerberos

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/tests/cluster"
)

const jaas = `Tsd {
 com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true keyTab=%q principal="metrics";
};
`

// stockReads gives promtsd and a TSD the same opentsdb.conf.
func (s *site) stockReads(t *testing.T) {
	dir := t.TempDir()
	login, config := filepath.Join(dir, "jaas.conf"), filepath.Join(dir, "opentsdb.conf")
	stock := cluster.Stock{HBase: s.hbase.HBase, Table: "tsdb", Config: map[string]string{
		"hbase.security.auth.enable":            "true",
		"hbase.security.authentication":         "kerberos",
		"hbase.kerberos.regionserver.principal": "hbase/_HOST@" + cluster.Realm,
		"hbase.rpc.protection":                  "privacy",
		"hbase.sasl.clientconfig":               "Tsd",
	}}
	stock.Flags = []string{"-Djava.security.auth.login.config=" + login, "-Djava.security.krb5.conf=" + s.kdc.Config}
	require.NoError(t, os.WriteFile(login, fmt.Appendf(nil, jaas, s.keytab), 0o600))
	require.NoError(t, os.WriteFile(config, []byte(stock.ConfigText()), 0o600))

	process := cluster.RunPromtsd(t, "--opentsdb.config="+config, "--hbase.keytab="+s.keytab)
	at := time.Now().Unix() - 60
	point := adaptertest.Point{Metric: "for.stock", Timestamp: at, Value: 42, Tags: map[string]string{"host": "a"}}
	adaptertest.At(process.URL).MustPut(t, point)
	require.NoError(t, process.Terminate())

	reply := adaptertest.At(stock.RunTSD(t).URL).Get(t, "/api/query?start=1h-ago&m=sum:for.stock")
	require.Contains(t, reply, fmt.Sprintf(`"%d":42`, at))
}
