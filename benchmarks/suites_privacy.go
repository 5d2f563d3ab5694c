package main

import (
	"os"
	"time"

	"github.com/promtsd/promtsd/tests/cluster"
)

const privacyMethod = `Kerberos with privacy against simple authentication, on one HBase that allows both. Ingest is the
median of 3 loads of 20 minutes, taken in turns after one of each to warm up. The panels are those of hbase-queries, on
an hour that HBase still holds in memory.`

// privacyFloor is the least share of the plain speed.
const privacyFloor = 0.6

func privacySuite(b *bench) {
	if b.hbase != nil { // Two would not fit in memory.
		b.hbase.Close()
		b.hbase = nil
	}
	site, err := startMixedSite()
	defer site.close()
	start := func(flags ...string) *server {
		return b.start(promtsdName, func(s *server) (*cluster.Server, error) {
			if err != nil {
				return nil, err
			}
			s.hbase, s.table = site.hbase.HBase, cluster.TableName()
			return s.launchPromtsd(roomyLimits, append(s.hbase.Flags(s.table), flags...)...)
		})
	}
	sealing := []string{"--hbase.keytab=" + site.keytab, "--hbase.protection=privacy"}

	l := remoteWrite(b.nodes(20 * time.Minute))
	var sealedRates, plainRates []figure
	for range 1 + 3 {
		sealedRates = append(sealedRates, b.ingest(start(sealing...), "privacy", l).rate)
		plainRates = append(plainRates, b.ingest(start(), "plain", l).rate)
	}
	b.compare("Ingest under privacy", throughput(privacyFloor, 0), median(sealedRates[1:]), median(plainRates[1:]).named("plain"))

	w := b.cpus(time.Hour)
	l = remoteWrite(w)
	sealed, plain := start(sealing...).fill(l), start().fill(l)
	for _, p := range panels() {
		r := p.promQL(w, time.Minute)
		times := b.race(p.name, entrant{sealed, r}, entrant{plain, r})
		b.compare(p.name+" PromQL under privacy", speed(privacyFloor, 0), times[0], times[1].named("plain"))
	}
}

// mixedSite is an HBase that takes both kinds of client, so that one JVM serves both sides.
type mixedSite struct {
	kdc    *cluster.KDC
	hbase  *cluster.SecuredHBase
	keytab string
}

// startMixedSite returns a site to close even if it fails.
func startMixedSite() (site mixedSite, err error) {
	site.kdc, err = cluster.StartKDC()
	if err != nil {
		return site, err
	}
	if err := os.Setenv("KRB5_CONFIG", site.kdc.Config); err != nil {
		return site, err
	}
	site.keytab, err = site.kdc.Add("promtsd")
	if err != nil {
		return site, err
	}
	options := hbaseOptions()
	options.Settings["hbase.ipc.server.fallback-to-simple-auth-allowed"] = "true"
	options.Settings["hbase.security.authorization"] = "false"
	site.hbase, err = cluster.StartSecuredHBase(site.kdc, "privacy", options)
	return site, err
}

func (s mixedSite) close() {
	if s.hbase != nil {
		s.hbase.Close()
	}
	if s.kdc != nil {
		s.kdc.Close()
	}
}
