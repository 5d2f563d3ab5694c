package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"

	"github.com/promtsd/promtsd/adapter/siteconf"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/hbase/kerberos"
)

// applySiteConfig takes from --opentsdb.config what the flags leave open.
func (o *serveOptions) applySiteConfig(logger *slog.Logger) error {
	if o.siteConfig == "" {
		return nil
	}
	file, err := os.Open(o.siteConfig)
	if err != nil {
		return fmt.Errorf("--opentsdb.config: %w", err)
	}
	defer file.Close()
	site, err := siteconf.Parse(file)
	if err != nil {
		return fmt.Errorf("%s: %w", o.siteConfig, err)
	}

	b := &o.backend
	limits := &o.server.Limits
	if b.quorum == "" && b.pathChosen && site.Quorum != nil {
		return fmt.Errorf("%s names a quorum, and --storage.path the embedded store: add --hbase.quorum for HBase, "+
			"or take tsd.storage.hbase.zk_quorum out of the file", o.siteConfig)
	}
	if b.quorum == "" {
		adopt(&b.quorum, site.Quorum)
	}
	// To a TSD an absent quorum means localhost, and to us a folder on this machine.
	if b.quorum == "" && !b.pathChosen {
		return fmt.Errorf("%s has no tsd.storage.hbase.zk_quorum: add --hbase.quorum (a TSD assumes localhost), "+
			"or --storage.path for the embedded store", o.siteConfig)
	}
	adopt(&b.znode, site.Znode)
	if err := b.adoptLogin(site.HBaseLogin); err != nil {
		return fmt.Errorf("%s: %w", o.siteConfig, err)
	}
	if !b.tableChosen {
		adopt(&b.options.DataTable, site.DataTable)
		adopt(&b.options.UIDTable, site.UIDTable)
	}
	if !b.modeChosen {
		adopt(&b.options.ReadOnly, site.ReadOnly)
	}
	b.options.Settings = catalog.Settings{
		MetricWidth: site.MetricWidth, TagKeyWidth: site.TagKeyWidth, TagValueWidth: site.TagValueWidth,
		SaltWidth: site.SaltWidth, SaltBuckets: site.SaltBuckets,
		RandomMetrics: site.RandomMetrics, SpecialChars: site.SpecialChars, PointTimestamps: site.PointTimestamps,
	}
	adopt(&limits.MaxTags, site.MaxTags)
	adopt(&limits.CreateMetrics, site.CreateMetrics)
	adopt(&limits.CreateTagKeys, site.CreateTagKeys)
	adopt(&limits.CreateTagValues, site.CreateTagValues)
	o.server.Site = site
	for _, warning := range site.Warnings(o.server.AdminAPI) {
		logger.Warn("A key of --opentsdb.config is not applied", "key", warning.Key, "effect", warning.Effect)
	}
	if b.options.ReadOnly {
		return nil
	}
	return site.CheckWritable()
}

// adoptLogin takes the site's Kerberos settings, if the file or a flag turns Kerberos on.
func (b *backend) adoptLogin(site siteconf.HBaseLogin) error {
	wanted := site.Kerberos() || b.usesKerberos()
	if !wanted || b.quorum == "" {
		return nil
	}
	b.kerberos.ServerPrincipal = cmp.Or(b.kerberos.ServerPrincipal, site.ServerPrincipal, kerberos.DefaultServerPrincipal)
	if b.kerberos.Protection != 0 || site.Protection == "" {
		return nil
	}
	if err := b.kerberos.Protection.Set(site.Protection); err != nil {
		return fmt.Errorf("hbase.rpc.protection: %w", err)
	}
	return nil
}

// adopt sets a setting from a key of the file, if the key is there.
func adopt[T any](setting, key *T) {
	if key != nil {
		*setting = *key
	}
}
