package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/prometheus/prometheus/model/labels"
)

const deleteSeriesPath = "/api/v1/admin/tsdb/delete_series"

func (c *cli) addDelete() {
	command := c.command("delete", "Show what a selector would delete, and with --yes delete it. The server needs --web.enable-admin-api.",
		`promtsd delete '{job="test"}'`,
		`promtsd delete --start 2026-03-01 --end 2026-03-02 --yes 'node_load1{instance="web1:9100"}'`)
	server, span := clientFlags(command), timeFlags(command)
	confirmed := command.Flag("yes", "Delete. There is no undoing it.").Bool()
	selector := command.Arg("selector", "The series, as in PromQL.").Required().String()
	c.on(command, func(ctx context.Context) error {
		query := span.query()
		query.Set("match[]", *selector)
		query.Set("dry_run", "true")
		var found struct{ Data struct{ Series, Samples int } }
		if err := server.call(ctx, http.MethodPost, deleteSeriesPath, query, &found); err != nil {
			return err
		}
		query.Del("dry_run")
		if !*confirmed {
			err := c.listSome(ctx, server, query) // It has a query's budget, and the counts have none.
			fmt.Fprintf(c.stdout, "Would delete %d samples of %d series. Add --yes to delete them.\n", found.Data.Samples, found.Data.Series)
			return err
		}
		if err := server.call(ctx, http.MethodPost, deleteSeriesPath, query, nil); err != nil {
			return err
		}
		fmt.Fprintf(c.stdout, "Deleted %d samples of %d series.\n", found.Data.Samples, found.Data.Series)
		return nil
	})
}

// listSome prints the first few series that a query's selector matches.
func (c *cli) listSome(ctx context.Context, server *client, query url.Values) error {
	const most = 20
	query.Set("limit", fmt.Sprint(most+1))
	var reply struct{ Data []labels.Labels }
	if err := server.call(ctx, http.MethodGet, "/api/v1/series", query, &reply); err != nil {
		return err
	}
	for i, series := range reply.Data {
		if i == most {
			fmt.Fprintln(c.stdout, "...")
			break
		}
		fmt.Fprintln(c.stdout, printable(series.String()))
	}
	return nil
}
