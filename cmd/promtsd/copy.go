package main

import (
	"context"
	"fmt"

	"github.com/promtsd/promtsd/adapter/client/copier"
	"github.com/promtsd/promtsd/adapter/client/terminal"
)

func (c *cli) addCopy() {
	command := c.command("copy", "Copy history, and verify it. Between two promtsd servers everything is kept; "+
		"other servers' samples go by remote read and write. Run it again to resume.",
		"promtsd copy --from http://prometheus:9090 --to http://127.0.0.1:4242",
		`promtsd copy --from http://127.0.0.1:4242 --to http://mimir/api/v1/push `+
			`--verify-at http://mimir/prometheus/api/v1/read --start 30d-ago --match '{job="node"}'`)
	options := copier.Options{Version: buildVersion()}
	command.Flag("from", "The source. With no path, /api/v1/read.").PlaceHolder("URL").Required().StringVar(&options.From)
	command.Flag("to", "The target. With no path, /api/v1/write.").PlaceHolder("URL").Required().StringVar(&options.To)
	command.Flag("match", "The series to copy, as in PromQL. Global annotations are copied regardless.").
		Default(`{__name__=~".+"}`).StringVar(&options.Match)
	span := timeFlags(command)
	command.Flag("window", "How much time is copied at once. A Prometheus as target takes no more than 1h.").
		Default("1h").DurationVar(&options.Window)
	command.Flag("verify", "Read the target back and compare counts and checksums. --no-verify skips it.").
		Default("true").BoolVar(&options.Verify)
	command.Flag("verify-at", "The target's remote_read endpoint. Default: --to, with /read for /write.").
		PlaceHolder("URL").StringVar(&options.VerifyAt)
	command.Flag("state", "Where progress is kept until the copy is done. Default: promtsd-copy-*.state, here.").
		PlaceHolder("FILE").StringVar(&options.StateFile)
	command.Flag("from.http.config.file", "Passwords, certificates and proxies for the source, in promtool's format.").
		PlaceHolder("FILE").StringVar(&options.FromConfig)
	command.Flag("to.http.config.file", "The same for the target.").PlaceHolder("FILE").StringVar(&options.ToConfig)
	command.Flag("timeout", "Give up when a server is silent, or keeps failing, for this long.").
		Default("5m").DurationVar(&options.Timeout)
	c.on(command, func(ctx context.Context) error {
		options.Start, options.End = span.start, span.end
		progress := terminal.NewProgress(c.stderr)
		summary, err := copier.Run(ctx, options, progress)
		progress.Done()
		if err != nil {
			return err
		}
		fmt.Fprintln(c.stdout, summary)
		return nil
	})
}
