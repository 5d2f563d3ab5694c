package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/promtsd/promtsd/adapter"
)

// addFlags adds the flags in the order that the help lists them.
func (o *serveOptions) addFlags(command *kingpin.CmdClause) {
	command.Flag("listen", "One address for HTTP and OpenTSDB's telnet protocol. Use :4242 to serve other machines.").
		Default(o.server.Listen).StringVar(&o.server.Listen)
	o.addStorageFlags(command)
	o.addLimitFlags(command)
	o.addWebFlags(command)
	o.addQueryFlags(command)
	o.addTestFlags(command)
}

func (o *serveOptions) addStorageFlags(command *kingpin.CmdClause) {
	b := &o.backend
	flag := command.Flag
	flag("storage.path", "The embedded store's folder. Unused with HBase.").
		Default("data").IsSetByUser(&b.pathChosen).StringVar(&b.path)
	flag("hbase.quorum", "ZooKeeper's addresses. Selects HBase.").PlaceHolder("HOST:PORT,...").StringVar(&b.quorum)
	flag("hbase.table", "The data table. The others take its name plus -uid, -index and so on. Missing tables are created.").
		Default("tsdb").IsSetByUser(&b.tableChosen).StringVar(&b.options.DataTable)
	flag("hbase.fsync", "Have HBase force its log to disk for each write, even if no table or cluster setting asks for that.").
		BoolVar(&b.fsync)
	flag("hbase.principal", "Log in to HBase with Kerberos, as this principal. The default is the keytab's first.").
		PlaceHolder("NAME[@REALM]").StringVar(&b.kerberos.Principal)
	flag("hbase.keytab", "The Kerberos keytab. Without it, kinit's cache is used. $KRB5_CONFIG is honoured.").
		PlaceHolder("FILE").StringVar(&b.kerberos.Keytab)
	flag("hbase.server-principal", "The Kerberos principal of HBase's servers. The default is hbase/_HOST.").
		PlaceHolder("NAME[@REALM]").StringVar(&b.kerberos.ServerPrincipal)
	flag("hbase.protection", "The least to accept with Kerberos: authentication, integrity or privacy. "+
		"The default is the most that a server offers.").PlaceHolder("LEVEL").SetValue(&b.kerberos.Protection)
	flag("opentsdb.config", "A site's opentsdb.conf, read for its quorum, tables, row format, limits and mode. "+
		"Flags and the limits file win over it.").
		PlaceHolder("FILE").StringVar(&o.siteConfig)
	flag("read-only", "Create and write nothing.").IsSetByUser(&b.modeChosen).BoolVar(&b.options.ReadOnly)
	flag("retention",
		"Remove samples older than this, such as 400d. Of several adapters, the longest applies. Default: keep them for ever.").
		PlaceHolder("DURATION").SetValue((*durationValue)(&b.options.Retention))
	lastFlush := (*durationValue)(&o.flushTimeout)
	flag("storage.shutdown-timeout", "The longest that a shutdown spends flushing. The rest stays in the journal.").
		Default(lastFlush.String()).SetValue(lastFlush)
}

func (o *serveOptions) addLimitFlags(command *kingpin.CmdClause) {
	s := &o.server
	flag := command.Flag
	flag("memory.limit", "The memory that caches, unflushed samples and queries share, such as 1GiB. "+
		"Default: 80% of the cgroup's or the machine's.").
		PlaceHolder("SIZE").SetValue(&s.Query.Memory)
	flag("config.file", "Settings for OTLP and lookback, in YAML. Reloaded when it changes.").
		PlaceHolder("FILE").StringVar(&s.ConfigFile)
	flag("limits.file", "Cardinality limits and relabelling, in YAML. Reloaded when it changes.").
		PlaceHolder("FILE").StringVar(&s.LimitsFile)
}

func (o *serveOptions) addWebFlags(command *kingpin.CmdClause) {
	s := &o.server
	flag := command.Flag
	flag("web.config.file", "TLS and passwords, in the Prometheus ecosystem's format. Reloaded when it changes.").
		PlaceHolder("FILE").StringVar(&s.WebConfigFile)
	flag("web.enable-admin-api", "Allow deletion, snapshots, take-over, repairs and profiles.").BoolVar(&s.AdminAPI)
	flag("web.allowed-host", "A further name under which browsers may reach a loopback address. Repeatable.").
		PlaceHolder("NAME").StringsVar(&s.AllowedHosts)
	flag("web.cors.origin", "A regular expression for the whole origin of pages that may use the APIs. Default: none may.").
		PlaceHolder("REGEX").SetValue(&s.CORSOrigin)
	numberFlag(command, "web.max-connections",
		"The most open connections, HTTP and telnet together. It is lowered to fit ulimit -n.", &s.MaxConnections)
	flag("telnet", "on, off, or auto: on unless HTTP asks for a password or a client certificate, which telnet cannot.").
		Default(string(s.Telnet)).
		EnumVar((*string)(&s.Telnet), string(adapter.TelnetAuto), string(adapter.TelnetOn), string(adapter.TelnetOff))
}

func (o *serveOptions) addQueryFlags(command *kingpin.CmdClause) {
	s := &o.server
	flag := command.Flag
	numberFlag(command, "query.max-series", "The most series that one query may select. 0 is no limit.", &s.Query.MaxSeries)
	numberFlag(command, "query.max-samples", "The most samples that one query may read. 0 is no limit.", &s.Query.MaxSamples)
	numberFlag(command, "query.max-concurrency", "The most queries that run at once; others wait. 0 is no limit.",
		&s.Query.MaxConcurrent)
	timeout := (*durationValue)(&s.Query.Timeout)
	flag("query.timeout", "The longest that a query may take. 0 is no limit.").Default(timeout.String()).SetValue(timeout)

	lookback := (*durationValue)(&s.Lookback)
	flag("query.lookback-delta",
		"How long a sample stays its series' value in PromQL. Points from OpenTSDB's senders stay at least 15m.").
		Default(lookback.String()).SetValue(lookback)
}

func (o *serveOptions) addTestFlags(command *kingpin.CmdClause) {
	b := &o.backend
	flag := command.Flag
	flag("storage.flush-interval", "For tests.").Hidden().DurationVar(&b.options.FlushInterval)
	flag("storage.lease", "For tests.").Hidden().DurationVar(&b.options.Lease)
	flag("storage.exit-delay", "For tests.").Hidden().Default("30s").DurationVar(&o.exitDelay)
}

// numberFlag adds a flag whose default is the value that it points to.
func numberFlag(command *kingpin.CmdClause, name, help string, value *int) {
	command.Flag(name, help).Default(strconv.Itoa(*value)).IntVar(value)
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
