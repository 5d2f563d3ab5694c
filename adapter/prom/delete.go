package prom

import (
	"context"
	"fmt"
	"net/http"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/write"
)

// deleteSeries answers 204, as Prometheus does. With dry_run=true it deletes
// nothing, and answers with the counts and some of the series.
func (a *API) deleteSeries(ctx context.Context, c *call) error {
	if !a.options.AdminAPI {
		return httpio.Errorf(http.StatusForbidden, "deleting needs a server started with --web.enable-admin-api")
	}
	c.require("match[]")
	start, end := c.span()
	selectors := c.selectors(a.options.Engine)
	dryRun := c.flag("dry_run")
	if c.err != nil {
		return c.err
	}
	var total write.Deleted
	// A deletion must not end half done for its length, but its memory is a query's.
	err := a.options.Budgets.Stream(ctx, func(ctx context.Context, _ *query.Budget) error {
		for _, matchers := range selectors {
			deleted, err := a.options.DB.Delete(ctx, read.Selector{Start: start, End: end, Matchers: matchers}, dryRun)
			if err != nil {
				return httpio.Errorf(httpio.WriteStatus(err), "deleting: %v", err)
			}
			total.Series += deleted.Series
			total.Samples += deleted.Samples
			shown := min(len(deleted.Some), write.MaxDeletedShown-len(total.Some))
			total.Some = append(total.Some, deleted.Some[:shown]...)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if dryRun {
		c.raw(fmt.Sprintf(`{"series":%d,"samples":%d,"some":`, total.Series, total.Samples))
		list(c.reply, total.Some, c.labels)
		c.raw(`}`)
		return nil
	}
	a.options.Logger.Info("Deleted series", "selectors", c.request.Form["match[]"], "series", total.Series,
		"samples", total.Samples, "sender", httpio.Sender(c.request))
	c.status = http.StatusNoContent
	return nil
}
