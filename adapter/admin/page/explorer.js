// The cardinality explorer. Where the reader is lives in the URL's fragment.

import { $, el, empty, load, plural, ranking, show, snippet, text, whole } from "./ui.js";

export const linkTo = (metric, tag) => `#${new URLSearchParams(tag ? { metric, tag } : { metric })}`;

const metricRows = (metrics, field) => metrics.map((m) => ({ name: m.name, count: m[field], href: linkTo(m.name) }));

const tagRows = (tags, field) => tags.map((t) => ({
  name: t.metric ? t.metric + (t.name && ` {${t.name}}`) : "(assigned by name)",
  count: t[field],
  href: t.metric && linkTo(t.metric, t.name),
}));

const limit = () => ($("search").value ? 25 : 6);
let seriesCounted = -1;

export function refreshRankings() {
  return load("by-series", "cardinality", { limit: limit(), search: $("search").value.trim() }, (c) => {
    show("totals", `${whole(c.series)} active series in ${plural(c.metrics, "metric")}`);
    show("by-growth", ranking(metricRows(c.metrics_by_growth, "new_series"), "No new series."));
    show("by-uids", ranking(tagRows(c.tags_by_new_uids, "new_uids"), "No UIDs spent."));
    // Counting values reads every series of a metric, so it waits for a real change.
    if (c.series > 2 * seriesCounted) {
      seriesCounted = c.series;
      countValues();
    }
    return ranking(metricRows(c.metrics_by_series, "series"), "No active series.");
  });
}

function countValues() {
  show("by-values", empty("Counting…"));
  load("by-values", "tags", { limit: 6 }, ({ tags }) => ranking(tagRows(tags, "values"), "No tags."));
}

function navigate() {
  const place = new URLSearchParams(location.hash.slice(1));
  const [metric, tag] = [place.get("metric"), place.get("tag")];
  $("rankings").hidden = $("search").hidden = Boolean(metric);
  $("detail").hidden = !metric;
  if (!metric) return;

  $("explorer").scrollIntoView({ block: "nearest" });
  show("trail", el("a", { href: "#all" }, "All metrics"), el("a", { href: linkTo(metric), className: "name" }, metric),
    ...(tag ? [text("name", tag)] : []));
  show("tags", empty("Counting…"));
  show("snippets");
  load("tags", "tags", { metric, limit: 100 }, ({ tags, snippets }) => {
    show("snippets", el("p", {}, "Refuse new series past about today's number:"), snippet(snippets.cap),
      el("p", {}, "Or discard the metric:"), snippet(snippets.drop));
    const rows = tags.map((t) => ({ name: t.name, count: t.values, href: linkTo(metric, t.name), current: t.name === tag }));
    return ranking(rows, "No recent series has a tag.");
  });
  show("values-title", "Values by series");
  show("values", empty(tag ? "Counting…" : "Choose a tag."));
  if (!tag) return;
  load("values", "values", { metric, tag, limit: 12 }, ({ distinct, values }) => {
    show("values-title", `Values by series: ${whole(values.length)} of ${whole(distinct)}`);
    return ranking(values.map((v) => ({ name: v.name, count: v.value })), "No recent series has this tag.");
  });
}

$("search").oninput = refreshRankings;
$("recount").onclick = countValues;
addEventListener("hashchange", navigate);
navigate();
