package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/promtsd/promtsd/adapter/admin"
	"github.com/promtsd/promtsd/adapter/client"
)

func (c *cli) addCardinality() {
	command := c.command("cardinality", "Show where the series and the new UIDs come from, and what was refused.",
		"promtsd cardinality",
		"promtsd cardinality http_requests_total",
		"promtsd cardinality http_requests_total path --limit 50")
	server := clientFlags(command)
	limit := command.Flag("limit", "The length of each list.").Default("10").Int()
	metric := command.Arg("metric", "Show this metric's tags, and limits for it.").String()
	tag := command.Arg("tag", "Show this tag's values.").String()
	c.on(command, func(ctx context.Context) error {
		query := url.Values{"limit": {strconv.Itoa(*limit)}, "metric": {*metric}, "tag": {*tag}}
		show := showCardinality
		if *tag != "" {
			show = showValues
		} else if *metric != "" {
			show = showTags
		}
		out := newReport(c.stdout)
		err := show(ctx, server, query, out)
		flushErr := out.Flush()
		return errors.Join(err, flushErr)
	})
}

// askAdmin reads one route of the admin API.
func askAdmin[T any](ctx context.Context, server *connection, route string, query url.Values) (T, error) {
	reply, err := client.Fetch[admin.Reply[T]](ctx, server.Client, http.MethodGet, "/api/admin/"+route, query)
	if err == nil && reply.Status != "success" {
		err = fmt.Errorf("%s is not a promtsd (--url)", server.URL().Host)
	}
	return reply.Data, err
}

func showCardinality(ctx context.Context, server *connection, query url.Values, out report) error {
	all, err := askAdmin[admin.Cardinality](ctx, server, "cardinality", query)
	if err != nil {
		return err
	}
	out.row(fmt.Sprintf("%d active series in %d metrics", all.Series, all.Metrics))
	section(out, "Metrics by active series", all.BySeries, []string{"SERIES", "METRIC"},
		func(m admin.Metric) []string { return []string{count(m.Series), m.Name} })
	section(out, "Metrics by series new this hour", all.ByGrowth, []string{"NEW", "METRIC"},
		func(m admin.Metric) []string { return []string{count(m.NewSeries), m.Name} })
	section(out, "Tags by UIDs spent, today and yesterday", all.ByUIDs, []string{"UIDS", "METRIC", "TAG"},
		func(t admin.Tag) []string {
			return []string{count(t.NewUIDs), cmp.Or(t.Metric, "(assigned by name)"), cmp.Or(t.Name, "(the metric's name)")}
		})

	refusals, err := askAdmin[[]admin.Refusal](ctx, server, "refusals", query)
	if err != nil {
		return err
	}
	header := []string{"SAMPLES", "REASON", "METRIC", "SENDER", "LAST", "EXAMPLE"}
	section(out, "Refused by this adapter", refusals, header, func(r admin.Refusal) []string {
		if r.DryRun {
			r.Reason += " (dry run)"
		}
		return []string{count(r.Samples), r.Reason, r.Metric, r.Sender, r.Last.UTC().Format(time.RFC3339), r.Example}
	})

	// This is the slow part, so the rest is shown first.
	if err := out.Flush(); err != nil {
		return err
	}
	tags, err := askAdmin[admin.Tags](ctx, server, "tags", query)
	if err == nil {
		tagSection(out, tags.Tags)
	}
	return err
}

func tagSection(out report, tags []admin.Tag) {
	section(out, "Tags by values", tags, []string{"VALUES", "NEW UIDS", "METRIC", "TAG"},
		func(t admin.Tag) []string { return []string{count(t.Values), count(t.NewUIDs), t.Metric, t.Name} })
}

func showTags(ctx context.Context, server *connection, query url.Values, out report) error {
	tags, err := askAdmin[admin.Tags](ctx, server, "tags", query)
	if err != nil {
		return err
	}
	out.row(fmt.Sprintf("%d recent series", tags.Series))
	tagSection(out, tags.Tags)
	_, err = fmt.Fprintf(out,
		"\n# For the limits file. Refuse new series past about today's number:\n%s\n# Or discard the metric:\n%s",
		tags.Snippets.Cap, tags.Snippets.Drop)
	return err
}

func showValues(ctx context.Context, server *connection, query url.Values, out report) error {
	values, err := askAdmin[admin.Values](ctx, server, "values", query)
	if err != nil {
		return err
	}
	out.row(fmt.Sprintf("%d recent values", values.Distinct))
	section(out, "Values by series", values.Values, []string{"SERIES", "VALUE"},
		func(v admin.Count) []string { return []string{count(v.Value), v.Name} })
	return nil
}
