package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/common/promslog"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/internal/retry"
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
	command.Flag("log.level", "The least that is logged: debug, info, warn or error.").
		Default("info").HintOptions(promslog.LevelFlagOptions...).SetValue(logs.Level)
	command.Flag("log.format", "logfmt or json.").
		Default("logfmt").HintOptions(promslog.FormatFlagOptions...).SetValue(logs.Format)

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
	_ = retry.Sleep(ctx, o.exitDelay) // A signal only cuts the wait short.
	return errors.New("storage has stopped, for the reason logged above: mend the disk and restart promtsd")
}
