// Keeps the page current, and draws PromQL graphs.

import { linkTo, refreshRankings } from "./explorer.js";
import { $, canvas, compact, drawing, duration, el, empty, get, load, plural, show, snippet, text, whole, withShare } from "./ui.js";

const refreshMillis = 5000;

function showHealth(label, className, problems) {
  Object.assign($("health"), { textContent: label, className: `badge ${className}` });
  show("problems", ...problems.filter(Boolean).map((problem) => el("p", { className: "error" }, problem)));
}

function showStatus(s) {
  const trouble = s.storage_error ? "storage is down" : s.clock_error ? "clock in doubt" : s.not_ready && "not ready";
  showHealth(trouble || "healthy", trouble ? "bad" : "good", [
    s.storage_error && `Storage does not answer, so writes get 503: ${s.storage_error}`,
    s.clock_error && `${s.not_ready ? "Writes get 503" : "Check the time"}, since ${s.clock_error}.`,
    s.full_partitions && `Flushing has fallen behind, so writes to ${plural(s.full_partitions, "partition")} get 503.`,
    s.set_aside && `Set aside as unreadable or unwritable: ${plural(s.set_aside, "item")}. Run promtsd repair.`,
    s.reload_error && `The old settings are still in force. ${s.reload_error}`,
  ]);
  show("about", [s.version, s.storage, s.shared && "shared with stock TSDs", s.read_only && "read-only"].filter(Boolean).join(" · "));
  show("ingest-figure", el("b", {}, compact(s.written_per_second)), "samples/s",
    s.refused_per_second > 0 ? text("bad", ` · ${compact(s.refused_per_second)} refused`) : "");
  show("flush_lag-figure", el("b", {}, duration(s.flush_lag_seconds)), `${compact(s.unflushed_bytes / 2 ** 20)} MiB to flush`);
  show("storage-figure", s.storage_error ? el("b", { className: "bad" }, "Down") : el("b", {}, "Up"), plural(s.adapters, "adapter"));
  show("limits", s.limits);
  show("limits-source", s.limits_file ? `From ${s.limits_file}.` : "To change them, start with --limits.file.",
    s.dry_run ? text("warn", " Dry run: what they would refuse is stored.") : "");
}

async function refreshStatus() {
  try {
    showStatus(await get("status"));
    const charts = await get("charts", canvas("ingest", 120));
    for (const id of ["ingest", "flush_lag", "storage"]) {
      show(id, charts?.[id].svg ? drawing(charts[id]) : empty("The chart starts in a few seconds."));
    }
  } catch (error) {
    showHealth("unreachable", "bad", [`promtsd does not answer: ${error.message}`]);
  }
}

function forecast({ random, used, capacity, per_day: perDay, days_left: days }) {
  if (random) return "Random UIDs, which are not counted.";
  if (used === capacity) return "Full: new names are refused.";
  if (days === null) return "None spent today or yesterday.";
  const left = days > 36500 ? "Over 100 years" : days > 730 ? plural(days / 365, "year") : days < 1 ? "Under a day" : plural(days, "day");
  return `${left} left at ${whole(perDay)} a day.`;
}

function uidGauge(space) {
  const share = space.used / space.capacity;
  const days = space.days_left ?? Infinity;
  const level = share > 0.9 || days < 30 ? "bad" : share > 0.7 || days < 180 ? "warn" : "good";
  const title = { metrics: "Metric names", tagk: "Tag keys", tagv: "Tag values" }[space.kind];
  const capacity = space.capacity < 1e15 ? compact(space.capacity) : space.capacity.toPrecision(2);
  return el("div", {},
    el("div", { className: "heading" }, el("h3", {}, `${title}, ${plural(space.width_bytes, "byte")}`),
      text("", `${whole(space.used)} of ${capacity} (${(100 * share).toFixed(1)}%)`)),
    el("div", { className: `gauge ${level}` }, withShare(el("div"), share)),
    el("p", { className: level === "good" ? "muted" : level }, forecast(space)));
}

function showUIDs(spaces) {
  $("welcome").hidden = spaces.some((space) => space.used > 0);
  return spaces.map(uidGauge);
}

const cell = (className, ...children) => el("td", { className }, ...children);
const moment = (time) => new Date(time).toLocaleString("en-GB", { weekday: "short", hour: "2-digit", minute: "2-digit" });

function table(titles, rows) {
  return el("table", {},
    el("thead", {}, el("tr", {}, ...titles.map((title) => el("th", {}, title)))),
    el("tbody", {}, ...rows.map((cells) => el("tr", {}, ...cells))));
}

function refusalTable(refusals) {
  if (refusals.length === 0) return empty("Nothing has been refused.");
  return table(["Reason", "Metric", "Sender", "Samples", "Last", "Example"], refusals.map((r) => [
    cell(r.dry_run ? "name warn" : "name bad", r.reason, r.dry_run ? " (dry run)" : ""),
    cell("name", el("a", { href: linkTo(r.metric) }, r.metric)),
    cell("name", r.sender),
    cell("count samples", whole(r.samples)),
    cell("count", moment(r.last)),
    cell("example", r.example),
  ]));
}

function haTable(clusters) {
  $("ha-card").hidden = clusters.length === 0;
  return table(["Cluster", "Elected", "Since", "Newest sample", "Held", "Dropped as copies", "Dropped for lack of memory"], clusters.map((c) => [
    cell("name", c.cluster),
    cell("name", c.leader),
    cell("", new Date(c.since).toLocaleString("en-GB")),
    cell("", moment(c.newest)),
    cell("", whole(c.held)),
    cell("", whole(c.deduplicated)),
    cell(c.overflowed > 0 ? "warn" : "", whole(c.overflowed)),
  ]));
}

function legend(chart) {
  return el("ul", { className: "legend" }, ...chart.legend.map((name, i) => {
    const swatch = el("i");
    swatch.style.background = chart.colors[i];
    return el("li", { className: "name" }, swatch, name);
  }));
}

$("promql").onsubmit = (event) => {
  event.preventDefault();
  show("graph", empty("Running…"));
  load("graph", "graph", { query: $("query").value, seconds: $("range").value, ...canvas("graph", 220) },
    (chart) => [...(chart.svg ? [drawing(chart), legend(chart)] : []), ...(chart.note ? [empty(chart.note)] : [])]);
};

const ownURL = (location.origin + location.pathname).replace(/\/$/, "");
const shellQuoted = (word) => `'${word.replaceAll("'", "%27")}'`;
show("own-url", ownURL);
show("paste-prometheus", snippet(`remote_write:\n  - url: ${ownURL}/api/v1/write\n`));
show("paste-put", snippet(`curl ${shellQuoted(`${ownURL}/api/put`)} \\\n  -d '{"metric":"hello","timestamp":'$(date +%s)',"value":1}'\n`));

// Each part has a loop of its own, so that slow storage does not freeze the status.
async function keepFresh(refresh) {
  for (let first = true; ; first = false) {
    if (first || !document.hidden) await refresh();
    await new Promise((resume) => setTimeout(resume, refreshMillis));
  }
}

keepFresh(refreshStatus);
keepFresh(refreshRankings);
keepFresh(() => load("uids", "uids", {}, showUIDs));
keepFresh(() => load("ha", "ha", {}, haTable));
keepFresh(() => load("refusals", "refusals", { limit: 20 }, refusalTable));
