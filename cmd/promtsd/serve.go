package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/promslog"

	"github.com/promtsd/promtsd/adapter"
)

// A shutdown fits the 30 seconds that Kubernetes allows by default.
const (
	drainTimeout        = 8 * time.Second
	defaultFlushTimeout = 20 * time.Second
)

// serveOptions is the flags of "promtsd serve".
type serveOptions struct {
	server       adapter.Options
	backend      backend
	siteConfig   string
	flushTimeout time.Duration
	exitDelay    time.Duration
}

func (c *cli) addServe() {
	command := c.command("serve", "Run the server.",
		"promtsd serve",
		"promtsd serve --listen :4242 --storage.path /var/lib/promtsd --retention 400d",
		"promtsd serve --hbase.quorum zk1:2181,zk2:2181,zk3:2181 --limits.file limits.yml",
		"promtsd serve --opentsdb.config /etc/opentsdb/opentsdb.conf --read-only")
	o := &serveOptions{server: adapter.DefaultOptions(), flushTimeout: defaultFlushTimeout}
	o.addFlags(command)
	logs := &promslog.Config{Level: promslog.NewLevel(), Format: promslog.NewFormat(), Writer: c.stderr}
	command.Flag("log.level", "The least that is logged: debug, info, warn or error.").Default("info").HintOptions(promslog.LevelFlagOptions...).SetValue(logs.Level)
	command.Flag("log.format", "logfmt or json.").Default("logfmt").HintOptions(promslog.FormatFlagOptions...).SetValue(logs.Format)

	c.on(command, func(ctx context.Context) error {
		if err := o.check(); err != nil {
			return err
		}
		logger := promslog.New(logs)
		if err := o.applySiteConfig(logger); err != nil {
			return err
		}
		if o.backend.tableChosen && o.backend.quorum == "" {
			return errors.New("--hbase.table needs --hbase.quorum")
		}
		if o.backend.usesKerberos() && o.backend.quorum == "" {
			return errors.New("the flags for Kerberos need --hbase.quorum")
		}
		return o.serve(ctx, logger)
	})
}

func (o *serveOptions) addFlags(command *kingpin.CmdClause) {
	s, b := &o.server, &o.backend
	flag := command.Flag
	number := func(name, help string, value *int) {
		flag(name, help).Default(strconv.Itoa(*value)).IntVar(value)
	}
	flag("listen", "One address for HTTP and OpenTSDB's telnet protocol. Use :4242 to serve other machines.").Default(s.Listen).StringVar(&s.Listen)
	flag("storage.path", "The embedded store's folder. Unused with HBase.").Default("data").IsSetByUser(&b.pathChosen).StringVar(&b.path)
	flag("hbase.quorum", "ZooKeeper's addresses. Selects HBase.").PlaceHolder("HOST:PORT,...").StringVar(&b.quorum)
	flag("hbase.table", "The data table. The others take its name plus -uid, -index and so on. Missing tables are created.").
		Default("tsdb").IsSetByUser(&b.tableChosen).StringVar(&b.options.DataTable)
	flag("hbase.fsync", "Have HBase force its log to disk for each write, even if no table or cluster setting asks for that.").BoolVar(&b.fsync)
	flag("hbase.principal", "Log in to HBase with Kerberos, as this principal. The default is the keytab's first.").
		PlaceHolder("NAME[@REALM]").StringVar(&b.kerberos.Principal)
	flag("hbase.keytab", "The Kerberos keytab. Without it, kinit's cache is used. $KRB5_CONFIG is honoured.").
		PlaceHolder("FILE").StringVar(&b.kerberos.Keytab)
	flag("hbase.server-principal", "The Kerberos principal of HBase's servers. The default is hbase/_HOST.").
		PlaceHolder("NAME[@REALM]").StringVar(&b.kerberos.ServerPrincipal)
	flag("hbase.protection", "The least to accept with Kerberos: authentication, integrity or privacy. "+
		"The default is the most that a server offers.").PlaceHolder("LEVEL").SetValue(&b.kerberos.Protection)
	flag("opentsdb.config", "A site's opentsdb.conf, read for its quorum, tables, row format, limits and mode. Flags and the limits file win over it.").
		PlaceHolder("FILE").StringVar(&o.siteConfig)
	flag("read-only", "Create and write nothing.").IsSetByUser(&b.modeChosen).BoolVar(&b.options.ReadOnly)
	flag("retention", "Remove samples older than this, such as 400d. Of several adapters, the longest applies. Default: keep them for ever.").PlaceHolder("DURATION").SetValue((*durationValue)(&b.options.Retention))
	lastFlush := (*durationValue)(&o.flushTimeout)
	flag("storage.shutdown-timeout", "The longest that a shutdown spends flushing. The rest stays in the journal.").Default(lastFlush.String()).SetValue(lastFlush)
	flag("memory.limit", "The memory that caches, unflushed samples and queries share, such as 1GiB. Default: 80% of the cgroup's or the machine's.").
		PlaceHolder("SIZE").SetValue(&s.Query.Memory)
	flag("config.file", "Settings for OTLP and lookback, in YAML. Reloaded when it changes.").PlaceHolder("FILE").StringVar(&s.ConfigFile)
	flag("limits.file", "Cardinality limits and relabelling, in YAML. Reloaded when it changes.").PlaceHolder("FILE").StringVar(&s.LimitsFile)

	flag("web.config.file", "TLS and passwords, in the Prometheus ecosystem's format. Reloaded when it changes.").PlaceHolder("FILE").StringVar(&s.WebConfigFile)
	flag("web.enable-admin-api", "Allow deletion, snapshots, take-over, repairs and profiles.").BoolVar(&s.AdminAPI)
	flag("web.allowed-host", "A further name under which browsers may reach a loopback address. Repeatable.").PlaceHolder("NAME").StringsVar(&s.AllowedHosts)
	flag("web.cors.origin", "A regular expression for the whole origin of pages that may use the APIs. Default: none may.").
		PlaceHolder("REGEX").SetValue(&s.CORSOrigin)
	number("web.max-connections", "The most open connections, HTTP and telnet together. It is lowered to fit ulimit -n.", &s.MaxConnections)
	flag("telnet", "on, off, or auto: on unless HTTP asks for a password or a client certificate, which telnet cannot.").
		Default(string(s.Telnet)).EnumVar((*string)(&s.Telnet), string(adapter.TelnetAuto), string(adapter.TelnetOn), string(adapter.TelnetOff))

	number("query.max-series", "The most series that one query may select. 0 is no limit.", &s.Query.MaxSeries)
	number("query.max-samples", "The most samples that one query may read. 0 is no limit.", &s.Query.MaxSamples)
	number("query.max-concurrency", "The most queries that run at once; others wait. 0 is no limit.", &s.Query.MaxConcurrent)
	timeout := (*durationValue)(&s.Query.Timeout)
	flag("query.timeout", "The longest that a query may take. 0 is no limit.").Default(timeout.String()).SetValue(timeout)

	lookback := (*durationValue)(&s.Lookback)
	flag("query.lookback-delta", "How long a sample stays its series' value in PromQL. Points from OpenTSDB's senders stay at least 15m.").
		Default(lookback.String()).SetValue(lookback)

	flag("storage.flush-interval", "For tests.").Hidden().DurationVar(&b.options.FlushInterval)
	flag("storage.lease", "For tests.").Hidden().DurationVar(&b.options.Lease)
	flag("storage.exit-delay", "For tests.").Hidden().Default("30s").DurationVar(&o.exitDelay)
}

func (o *serveOptions) check() error {
	if q := o.server.Query; min(q.MaxSeries, q.MaxSamples, q.MaxConcurrent) < 0 {
		return errors.New("the --query.max-* flags cannot be negative: 0 means no limit")
	}
	if kept := o.backend.options.Retention; kept != 0 && kept < time.Hour {
		return errors.New("--retention must be at least 1h: m means minutes, so write six months as 183d")
	}
	if o.server.Lookback < time.Millisecond {
		return errors.New("--query.lookback-delta must be at least 1ms")
	}
	if o.server.MaxConnections < 1 {
		return errors.New("--web.max-connections must be at least 1")
	}
	return nil
}

func (o *serveOptions) serve(ctx context.Context, logger *slog.Logger) error {
	// It outlasts ctx, for the last flush.
	pacing, stopPacing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopPacing()
	go paceCollector(pacing)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	o.server.Logger = logger
	o.server.Version = buildVersion()
	if err := o.limitMemory(logger); err != nil {
		return err
	}
	if err := o.shareDescriptors(logger); err != nil {
		return err
	}
	server, err := adapter.Listen(o.server)
	if err != nil {
		return err
	}
	shutDown := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		server.Shutdown(ctx)
	}
	o.backend.options.Logger = logger
	o.backend.options.Registerer = server.Registry()
	opened, err := o.backend.open(ctx)
	if err != nil {
		shutDown()
		return err
	}
	server.Attach(opened.Storage)
	logger.Info("Ready", "url", server.URL(), "storage", opened.Name, "version", o.server.Version)

	for ctx.Err() == nil {
		select {
		case <-hangups:
			_ = server.Reload() // It logs its outcome.
		case <-opened.Stopped:
			return o.giveUp(ctx, logger)
		case <-ctx.Done():
		}
	}
	logger.Info("Shutting down")
	shutDown()
	flushCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), o.flushTimeout)
	defer cancel()
	if err := opened.close(flushCtx); err != nil {
		return err
	}
	logger.Info("Stopped")
	return nil
}

// giveUp ends a server whose storage has stopped, for supervisors that see only
// an exit. It first leaves time for health checks and a scrape to see the failure.
// It drains and flushes nothing, since a call into that storage may never return.
func (o *serveOptions) giveUp(ctx context.Context, logger *slog.Logger) error {
	logger.Error("Storage has stopped, so promtsd will exit", "in", o.exitDelay.String())
	select {
	case <-time.After(o.exitDelay):
	case <-ctx.Done():
	}
	return errors.New("storage has stopped, for the reason logged above: mend the disk and restart promtsd")
}
