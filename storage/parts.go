package storage

import (
	"context"

	"github.com/promtsd/promtsd/storage/activity"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/catalog"
	"github.com/promtsd/promtsd/storage/clock"
	"github.com/promtsd/promtsd/storage/election"
	"github.com/promtsd/promtsd/storage/expire"
	"github.com/promtsd/promtsd/storage/flush"
	"github.com/promtsd/promtsd/storage/head"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/index"
	"github.com/promtsd/promtsd/storage/journal"
	"github.com/promtsd/promtsd/storage/metadata"
	"github.com/promtsd/promtsd/storage/naming"
	"github.com/promtsd/promtsd/storage/peers"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/repair"
	"github.com/promtsd/promtsd/storage/retention"
	"github.com/promtsd/promtsd/storage/rows"
	"github.com/promtsd/promtsd/storage/spending"
	"github.com/promtsd/promtsd/storage/stock"
	"github.com/promtsd/promtsd/storage/table"
	"github.com/promtsd/promtsd/storage/tier"
	"github.com/promtsd/promtsd/storage/uid"
	"github.com/promtsd/promtsd/storage/uidcheck"
	"github.com/promtsd/promtsd/storage/upkeep"
	"github.com/promtsd/promtsd/storage/write"
	"github.com/promtsd/promtsd/translate"
)

// parts is the pieces of a database. Each is made from those above it, and none changes after Open.
type parts struct {
	options  Options
	counters counters
	clock    *clock.Clock

	// The tables.
	catalog  *catalog.Catalog
	health   *health.Monitor
	alphabet translate.Alphabet
	uids     *uid.Table
	index    *index.Index
	rows     *rows.Tables
	tiers    []tier.Tier
	metadata *metadata.Store
	spending *spending.Store

	// What is not yet flushed, and what adapters agree on.
	head      *head.Head
	journal   *journal.Journal
	peers     *peers.Roster
	retention *retention.Policy
	elections *election.Store

	// Reading and writing.
	describer   *naming.Describer
	resolver    *naming.Resolver
	reader      *read.Reader
	writer      *write.Writer
	activity    *activity.Feed
	annotations *annotation.Store

	// Maintenance.
	uidCheck  *uidcheck.Checker
	flusher   *flush.Flusher
	expirer   *expire.Expirer
	repairer  *repair.Repairer
	detector  *stock.Detector
	ownership *stock.Ownership
	poller    *upkeep.Poller
}

func openParts(ctx context.Context, store table.Store, options Options) (*parts, error) {
	p := &parts{options: options, counters: newCounters(), clock: clock.New(options.Clock)}
	if err := p.openTables(ctx, store); err != nil {
		return nil, err
	}
	if err := p.openJournal(ctx); err != nil {
		return nil, err
	}
	p.wireReadsAndWrites()
	p.wireMaintenance()
	if err := p.join(ctx); err != nil {
		p.journal.Close()
		return nil, err
	}
	registerMetrics(p)
	if p.catalog.Shared() && options.Retention > 0 {
		options.Logger.Warn("--retention does nothing on tables shared with stock TSDs; see promtsd take-over")
	}
	return p, nil
}

func (p *parts) openTables(ctx context.Context, store table.Store) (err error) {
	o := p.options
	p.catalog, err = catalog.Open(ctx, store, catalog.Options{
		DataTable: o.DataTable, UIDTable: o.UIDTable, Settings: o.Settings,
		ReadOnly: o.ReadOnly, Lease: o.Lease, Logger: o.Logger,
	})
	if err != nil {
		return err
	}
	schema := p.catalog.Schema()
	names := p.catalog.Names()
	p.health = health.New(p.catalog, p.clock, o.Logger)
	p.alphabet = translate.NewAlphabet(schema.SpecialChars)
	p.uids = uid.New(p.catalog.Table(names.UID), uid.Options{
		Layout: schema.Layout, Alphabet: p.alphabet, RandomMetrics: o.Settings.DrawsRandomMetrics(schema), Memory: o.Memory,
	})
	indexTable := p.catalog.Table(names.Index)
	p.index = index.New(indexTable, schema.Layout, p.clock.Now)
	p.metadata = metadata.New(indexTable, p.health, p.clock.Now)
	p.spending = spending.New(indexTable, p.health)
	p.rows = rows.Open(rows.Options{
		Set: names.Cells, Layout: schema.Layout, Traits: store.Traits(), Table: p.catalog.Table, Index: p.index,
	})
	// Queries and retention go through the tiers in this order.
	p.tiers = []tier.Tier{p.rows}

	if _, err := p.uids.Usage(ctx); err != nil {
		return err
	}
	return stock.CheckTimestamps(ctx, p.catalog, o.Settings, p.clock.Now())
}

func (p *parts) openJournal(ctx context.Context) (err error) {
	o := p.options
	schema := p.catalog.Schema()
	journalTable := p.catalog.Table(p.catalog.Names().Journal)
	p.head = head.New(head.Options{Layout: schema.Layout, Partitions: schema.Partitions, MaxBytes: o.Memory.Head()})
	p.catalog.AfterForeignWrites(p.head.ForgetReads)
	p.journal, err = journal.Open(ctx, journalTable, journal.Options{
		Head: p.head, Layout: schema.Layout, Traits: p.catalog.Traits(), Clock: p.clock.Now, Days: p.index.Days,
		Format1: func() bool { return p.catalog.Schema().Version == 1 },
	})
	if err != nil {
		return err
	}
	p.elections = election.New(journalTable, p.health, p.clock.Now)
	p.peers = peers.New(journalTable, peers.Options{
		Claim: peers.Claim{Format: catalog.FormatVersion, Retention: o.Retention},
		Lease: o.Lease, Clock: p.clock, ReadOnly: o.ReadOnly, Alone: p.catalog.Traits().SingleProcess,
	})
	p.retention = retention.New(journalTable, retention.Options{
		Keep: o.Retention, Clock: p.clock, NotBefore: o.NotBefore, Logger: o.Logger,
	})
	return nil
}

func (p *parts) wireReadsAndWrites() {
	layout := p.catalog.Schema().Layout
	p.describer = &naming.Describer{UIDs: p.uids, Layout: layout}
	p.resolver = naming.NewResolver(p.uids, layout, p.head, p.health)
	p.reader = read.New(read.Sources{
		Catalog: p.catalog, Journal: p.journal, Head: p.head, Index: p.index, UIDs: p.uids, Describer: p.describer,
		Rows: p.rows, Tiers: p.tiers, Memory: p.options.Memory, Damaged: p.counters.damaged,
	})
	p.writer = write.New(write.Options{
		Catalog: p.catalog, Health: p.health, Journal: p.journal, Head: p.head, Reader: p.reader,
		Retention: p.retention, Clock: p.clock, NotBefore: p.options.NotBefore,
	})
	p.activity = &activity.Feed{Journal: p.journal, Head: p.head, Index: p.index, Describer: p.describer}
	p.annotations = annotation.New(annotation.Options{
		Catalog: p.catalog, Health: p.health, Reader: p.reader, Index: p.index, Describer: p.describer,
	})
}

func (p *parts) wireMaintenance() {
	logger := p.options.Logger
	p.uidCheck = &uidcheck.Checker{
		Catalog: p.catalog, UIDs: p.uids, Head: p.head, Index: p.index, Now: p.clock.Now, Logger: logger,
	}
	p.flusher = flush.New(flush.Options{
		Catalog: p.catalog, Health: p.health, Journal: p.journal, Head: p.head, Rows: p.rows, Index: p.index,
		UIDCheck: p.uidCheck, Peers: p.peers, Interval: p.options.FlushInterval, Logger: logger,
		Succeeded: p.counters.flushes.WithLabelValues("success"), Failed: p.counters.flushes.WithLabelValues("failure"),
	})
	p.expirer = expire.New(expire.Options{
		Catalog: p.catalog, Health: p.health, Retention: p.retention, Head: p.head, Flusher: p.flusher,
		Index: p.index, Tiers: p.tiers, Logger: logger,
	})
	p.repairer = repair.New(repair.Options{
		Health: p.health, Journal: p.journal, Flusher: p.flusher, Describer: p.describer,
		Retention: p.retention, Logger: logger,
	})
	p.detector = stock.NewDetector(stock.DetectorOptions{
		Catalog: p.catalog, Journal: p.journal, Head: p.head, Index: p.index, UIDs: p.uids, Clock: p.clock, Logger: logger,
	})
	p.ownership = &stock.Ownership{
		Catalog: p.catalog, Health: p.health, Index: p.index, UIDs: p.uids, Rows: p.rows, Detector: p.detector,
		Retention: p.retention, Expirer: p.expirer, Clock: p.clock,
	}
	p.poller = &upkeep.Poller{
		Catalog: p.catalog, Health: p.health, Journal: p.journal, Index: p.index, UIDs: p.uids, Peers: p.peers,
		Retention: p.retention, Detector: p.detector, Clock: p.clock, Lease: p.options.Lease, Logger: logger,
	}
}

// join checks the UID table before it tells the other adapters of this one.
func (p *parts) join(ctx context.Context) error {
	if err := p.uidCheck.Adopt(ctx); err != nil {
		return err
	}
	return p.poller.Join(ctx)
}

func (p *parts) startUpkeep(ctx context.Context) *upkeep.Loops {
	log := &statusLog{parts: p}
	log.logChanges()
	return upkeep.Start(ctx, upkeep.Options{
		Poller: p.poller, Flusher: p.flusher, AfterPoll: log.logChanges,
		Jobs: []upkeep.Job{
			{Name: "Watching for stock TSDs", Interval: 6 * p.options.Lease, Run: p.detector.Run},
			{Name: "Deleting old samples", Interval: p.options.Lease, Run: p.expirer.Run},
		},
	})
}
