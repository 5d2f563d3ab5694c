// The page's building blocks. Every string becomes a text node, never markup.

export const $ = (id) => document.getElementById(id);

export function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const text = (className, ...children) => el("span", { className }, ...children);
export const empty = (message) => el("p", { className: "empty" }, message);
export const whole = (n) => Math.round(n).toLocaleString("en");
export const plural = (n, noun) => `${whole(n)} ${noun}${Math.round(n) === 1 ? "" : "s"}`;
export const compact = (n) => n.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

export function duration(seconds) {
  if (seconds < 120) return `${whole(seconds)} s`;
  return seconds < 7200 ? `${whole(seconds / 60)} min` : `${whole(seconds / 3600)} h`;
}

// show fills a box, unless that would change nothing but the reader's selection.
export function show(id, ...children) {
  const box = $(id);
  const next = box.cloneNode();
  next.append(...children);
  if (!next.isEqualNode(box)) box.replaceChildren(...next.childNodes);
}

// Paths are relative, so that the page works under any prefix of a reverse proxy.
export async function get(route, parameters = {}, signal = AbortSignal.timeout(30000)) {
  const url = new URL(`api/admin/${route}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal });
  if (response.headers.get("Content-Type") !== "application/json") {
    throw new Error(`${response.status} ${response.statusText}`);
  }
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply.data;
}

const loading = new Map();

// load fills a box from a route. A later load of the box cancels an earlier one.
export async function load(id, route, parameters, render) {
  loading.get(id)?.abort();
  const request = new AbortController();
  loading.set(id, request);
  try {
    show(id, ...[render(await get(route, parameters, request.signal))].flat());
  } catch (error) {
    if (!request.signal.aborted) show(id, el("p", { className: "error" }, error.message));
  }
}

export function withShare(element, fraction) {
  element.style.setProperty("--share", `${100 * fraction}%`);
  return element;
}

// ranking draws rows of {name, count, href, current}, the largest first.
export function ranking(rows, whenEmpty) {
  if (rows.length === 0) return empty(whenEmpty);
  return el("div", {}, ...rows.map(({ name, count, href, current }) => {
    const row = el(href ? "a" : "div", { className: "rank", href, title: name, ariaCurrent: current ? "true" : null },
      text("name", name), text("count", whole(count)));
    return withShare(row, count / rows[0].count);
  }));
}

export function snippet(content) {
  const pre = el("pre", {}, content);
  const copy = el("button", {}, "Copy");
  copy.onclick = async () => {
    // Over plain HTTP to another machine, a page gets no clipboard.
    getSelection().selectAllChildren(pre);
    await navigator.clipboard?.writeText(content);
    copy.textContent = navigator.clipboard ? "Copied" : "Selected";
  };
  return el("div", { className: "snippet" }, pre, copy);
}

export const canvas = (id, height) =>
  ({ width: Math.max(150, $(id).clientWidth), height, zone: -new Date().getTimezoneOffset() });

export const drawing = (chart) =>
  el("img", { src: `data:image/svg+xml,${encodeURIComponent(chart.svg)}`, alt: `Chart of ${chart.legend.join(", ")}` });
