package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/promtsd/promtsd/adapter/admin"
	"github.com/promtsd/promtsd/adapter/client"
	"github.com/promtsd/promtsd/adapter/client/terminal"
	"github.com/promtsd/promtsd/storage/write"
)

const deleteSeriesPath = "/api/v1/admin/tsdb/delete_series"

func (c *cli) addDelete() {
	command := c.command("delete",
		"Show what a selector would delete, and with --yes delete it. The server needs --web.enable-admin-api.",
		`promtsd delete '{job="test"}'`,
		`promtsd delete --start 2026-03-01 --end 2026-03-02 --yes 'node_load1{instance="web1:9100"}'`)
	server := clientFlags(command)
	span := timeFlags(command)
	confirmed := command.Flag("yes", "Delete. There is no undoing it.").Bool()
	selector := command.Arg("selector", "The series, as in PromQL.").Required().String()
	c.on(command, func(ctx context.Context) error {
		query := span.query()
		query.Set("match[]", *selector)
		query.Set("dry_run", "true")
		found, err := client.Fetch[admin.Reply[write.Deleted]](ctx, server.Client, http.MethodPost, deleteSeriesPath, query)
		if err != nil {
			return err
		}
		if !*confirmed {
			for _, series := range found.Data.Some {
				fmt.Fprintln(c.stdout, terminal.Printable(series.String()))
			}
			if found.Data.Series > len(found.Data.Some) {
				fmt.Fprintln(c.stdout, "...")
			}
			fmt.Fprintf(c.stdout, "Would delete %d samples of %d series. Add --yes to delete them.\n",
				found.Data.Samples, found.Data.Series)
			return nil
		}
		query.Del("dry_run")
		if err := server.Call(ctx, http.MethodPost, deleteSeriesPath, query); err != nil {
			return err
		}
		fmt.Fprintf(c.stdout, "Deleted %d samples of %d series.\n", found.Data.Samples, found.Data.Series)
		return nil
	})
}
