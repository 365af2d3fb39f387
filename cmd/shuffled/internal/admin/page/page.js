// @ts-check
// Draws status.json once a second. Whatever comes from a node enters the page as
// a text node, never as markup.

import { patch } from "./patch.js";

/**
 * @typedef {{name: string, addr: string, state: string, error?: string, version?: string, uptime_seconds: number,
 *   jobs: number, omitted_jobs?: number, pool_bytes: number, pool_used_bytes: number}} NodeStatus
 * @typedef {{subtask: number, node: string, records: number, records_per_second: number, share: number,
 *   credit_bytes: number, queued_bytes: number, busy: number, stuck_seconds: number, output_held: number,
 *   measuring?: boolean}} WorkerStatus
 * @typedef {{index: number, records: number, records_per_second: number, blocked: number, spilled_bytes?: number}} SenderStatus
 * @typedef {{limit: string, reason: string, named_workers?: number[],
 *   hot_key?: {key: string, subtask: number, share: number, withheld?: boolean}}} Verdict
 * @typedef {{exchange: string, job: string, route: string, age_seconds: number, records: number,
 *   records_per_second: number, verdict: Verdict, workers: WorkerStatus[], senders: SenderStatus[],
 *   notable_workers?: number[], measuring?: boolean}} JobStatus
 * @typedef {{exchange: string, job: string, outcome: string, records: number, read: number, rejected: number, restarts: number,
 *   seconds: number, reason: string, ended: string, worker?: {subtask: number, node: string}, stderr?: string[],
 *   stderr_withheld?: boolean, reason_withheld?: boolean}} Summary
 * @typedef {{subtask: number, node: string, client?: string, waiting: number, records: number, records_per_second: number,
 *   busy: number, holding: number, slow: boolean}} PlaceStatus
 * @typedef {{exchange: string, route: string, producers: number, consumers: number, acknowledged: number, redelivered: number,
 *   records_per_second: number, waiting: number, places: PlaceStatus[], notable_places?: number[], notes?: string[]}} StandingStatus
 * @typedef {{time: string, nodes: NodeStatus[], jobs: JobStatus[], ended_jobs: Summary[], warnings?: string[],
 *   standing_exchanges: StandingStatus[], asked: string}} Cluster
 * @typedef {Node | string} Child
 */

const PERIOD_MS = 1000;
const TIMEOUT_MS = 10000;
const STALE_MS = 4000;
const TREND_POINTS = 60;
const SENDERS_SHOWN = 4;
// As in the verdict.
const MOSTLY = 0.5;
const STUCK_SECONDS = 2;

/** Recent rates of the running jobs. @type {Map<string, number[]>} */
let trends = new Map();
/** The jobs whose every worker is to be listed. @type {Set<string>} */
const expanded = new Set();
/** The last answer, and when it came. @type {{cluster: Cluster, at: number} | undefined} */
let latest;
/** The answer that the page shows. @type {typeof latest} */
let drawn;
/** Why the last request failed, if it did. */
let trouble = "";

/** @type {(tag: string, className: string, ...children: Child[]) => HTMLElement} */
function element(tag, className, ...children) {
  const e = document.createElement(tag);
  if (className) e.className = className;
  e.append(...children);
  return e;
}

/** Names an element, so that it is still the same one after others have come or gone.
 * @type {(key: string, e: HTMLElement) => HTMLElement} */
function keyed(key, e) {
  e.dataset.key = key;
  return e;
}

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(n: number) => string} */
const number = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });

/** @type {(share: number) => string} */
const percent = (share) => `${Math.round(100 * share)}%`;

/** @type {(n: number) => string} */
function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${number(n / 1024 ** power)} ${units[power]}`;
}

/** @type {(seconds: number) => string} */
function span(seconds) {
  const s = Math.round(seconds);
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d${Math.floor(s / 3600) % 24}h`;
}

/** @type {(share: number, label: string, className?: string) => HTMLElement} */
function bar(share, label, className = "") {
  const fill = element("span", "");
  fill.style.width = percent(share);
  return element("span", "", element("span", `bar ${className}`, fill), label);
}

/**
 * @param {[title: string, className?: string][]} columns
 * @param {{key: string, className?: string, cells: Child[]}[]} rows
 * @returns {HTMLElement}
 */
function table(columns, rows) {
  const head = element("tr", "", ...columns.map(([title, className]) => element("th", className ?? "", title)));
  const body = rows.map((row) =>
    keyed(row.key, element("tr", row.className ?? "", ...columns.map(([, className], i) => element("td", className ?? "", row.cells[i] ?? "")))));
  return element("div", "scroll", element("table", "", element("thead", "", head), element("tbody", "", ...body)));
}

/** @type {(rates: number[]) => SVGElement} */
function trend(rates) {
  const ns = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(ns, "svg");
  const line = document.createElementNS(ns, "polyline");
  const top = Math.max(...rates) || 1;
  line.setAttribute("points", rates.map((r, i) => `${TREND_POINTS - rates.length + 1 + i},${19 - (18 * r) / top}`).join(" "));
  svg.setAttribute("viewBox", `0 0 ${TREND_POINTS} 20`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("class", "trend");
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-label", "The rate over the last minute");
  svg.append(line);
  return svg;
}

/** @type {(cluster: Cluster) => HTMLElement} */
function nodesSection({ nodes, warnings }) {
  const rows = nodes.map((n) => ({
    key: n.name,
    cells: [n.name, n.addr, element("b", n.state, n.state)].concat(
      n.state === "down" || n.state === "drained"
        ? []
        : [number(n.jobs), bar(n.pool_used_bytes / n.pool_bytes, `${bytes(n.pool_used_bytes)} of ${bytes(n.pool_bytes)}`), span(n.uptime_seconds), n.version ?? ""],
    ),
  }));
  const notes = nodes.flatMap((n) => {
    if (n.state === "down") return [element("p", "down", `Node ${n.name} is down: ${n.error}`)];
    return n.omitted_jobs ? [element("p", "quiet", `Node ${n.name} has too many workers to list, and left out ${n.omitted_jobs} jobs.`)] : [];
  });
  return keyed("nodes", element("section", "", element("h2", "", "Nodes"),
    table([["Node", "name"], ["Address", "lesser"], ["State"], ["Jobs", "number"], ["Memory", "memory"], ["Up", "lesser"], ["Version", "minor"]], rows),
    ...notes, ...(warnings ?? []).map((text) => element("p", "warning", `Warning: ${text}.`))));
}

/** @type {(w: WorkerStatus) => HTMLElement} */
function busy(w) {
  const cell = bar(w.busy, percent(w.busy), "pressure");
  if (w.output_held >= MOSTLY) cell.append(" output held");
  else if (w.stuck_seconds >= STUCK_SECONDS) cell.append(" ", element("b", "stuck", `stuck ${span(w.stuck_seconds)}`));
  return cell;
}

/** Says how to see what the config keeps from this page. @type {(what: string, command: string, setting: string) => HTMLElement} */
const withheld = (what, command, setting) => element("span", "quiet", element("code", "", `shuffled ${command}`), ` shows ${what}, and so does this page with `,
  element("code", "", `${setting}: true`), " in the config.");

/** @type {(verdict: Verdict) => HTMLElement[]} */
function explanation({ limit, reason, hot_key: hot }) {
  const stages = ["sender", "network", "worker"].flatMap((stage) => ["→", element("span", stage === limit ? "stage limit" : "stage", stage)]);
  const lines = [element("div", "stages", ...stages.slice(1)), element("p", "", element("b", "", `The limit is the ${limit}: `), `${reason}.`)];
  if (hot) {
    const key = hot.key ? element("code", "", hot.key) : "the empty key";
    lines.push(keyed("hot", element("p", "", element("b", "", "Hot key: "), hot.withheld ? "one key" : key,
      ` has ${percent(hot.share)} of the recent records, and goes to worker ${hot.subtask}. `, hot.withheld ? withheld("which", "status", "show-records") : "")));
  }
  return lines;
}

/** @type {(job: JobStatus) => string} */
const jobKey = (job) => `${job.exchange}/${job.job}`;

/** @type {(job: JobStatus) => HTMLElement} */
function workersPart(job) {
  const all = expanded.has(jobKey(job));
  const notable = job.notable_workers?.flatMap((subtask) => job.workers.find((w) => w.subtask === subtask) ?? []);
  const shown = notable ? notable.concat(all ? job.workers.filter((w) => !notable.includes(w)) : []) : job.workers;
  const named = new Set(job.verdict.named_workers);
  const rows = shown.map((w) => ({
    key: String(w.subtask),
    className: named.has(w.subtask) ? "limit" : "",
    cells: [String(w.subtask), w.node, busy(w), w.measuring ? "–" : number(w.records_per_second), number(w.records), bar(w.share, percent(w.share)),
      bytes(w.queued_bytes), bytes(w.credit_bytes)],
  }));
  const part = keyed("workers", element("div", "workers"));
  if (notable) {
    const button = keyed("expand", element("button", "", all ? `Show only the ${notable.length} workers that matter most` : `Show all ${number(job.workers.length)} workers`));
    button.dataset.job = jobKey(job);
    button.setAttribute("aria-expanded", String(all));
    part.append(button);
  }
  if (rows.length) {
    part.append(keyed("table", table([["Worker"], ["Node", "name"], ["Busy"], ["Records/s", "number"], ["Records", "number lesser"], ["Share", "minor"],
      ["Queued", "number lesser"], ["Credit", "number minor"]], rows)));
  }
  return part;
}

/** @type {(job: JobStatus) => HTMLElement[]} */
function sendersPart({ senders }) {
  const shown = senders.length > SENDERS_SHOWN ? senders.toSorted((a, b) => b.blocked - a.blocked).slice(0, SENDERS_SHOWN) : senders;
  const lines = shown.map((s) => keyed(`sender ${s.index}`, element("p", "quiet",
    `Sender ${s.index}: ${number(s.records)} records, now ${number(s.records_per_second)}/s, waiting to send ${percent(s.blocked)} of the time${s.spilled_bytes ? `, ${bytes(s.spilled_bytes)} on disk` : ""}.`)));
  const rest = senders.length - shown.length;
  return rest ? [...lines, keyed("senders", element("p", "quiet", `${rest} more wait no longer than these.`))] : lines;
}

/** @type {(job: JobStatus) => HTMLElement} */
function jobSection(job) {
  const title = element("div", "", element("h2", "", `${job.exchange} / ${job.job}`),
    element("span", "quiet", `route ${job.route} · ${number(job.records)} records in ${span(job.age_seconds)}`));
  const rate = element("span", "rate", job.measuring ? "measuring…" : `${number(job.records_per_second)} records/s`);
  return keyed(jobKey(job), element("section", "",
    element("div", "heading", title, rate, trend(trends.get(jobKey(job)) ?? [])),
    ...explanation(job.verdict), workersPart(job), ...sendersPart(job)));
}

/** @type {(x: StandingStatus) => HTMLElement} */
function standingSection(x) {
  const title = element("div", "", element("h2", "", x.exchange), element("span", "quiet",
    `standing, route ${x.route} · producers: ${number(x.producers)} · consumers: ${number(x.consumers)} · ` +
    `${number(x.acknowledged)} acknowledged, ${number(x.waiting)} waiting, ${number(x.redelivered)} redelivered`));
  const rows = x.places.filter((p) => x.notable_places?.includes(p.subtask) ?? true).map((p) => ({
    key: `${p.subtask}/${p.node}`,
    className: p.slow ? "limit" : "",
    cells: [String(p.subtask), p.node, p.client ? bar(p.busy, percent(p.busy) + (p.slow ? " slow" : ""), "pressure") : element("span", "quiet", "empty"),
      number(p.records_per_second), number(p.waiting), p.client ?? "", number(p.holding), number(p.records)],
  }));
  const rest = x.places.length - rows.length;
  return keyed(`standing ${x.exchange}`, element("section", "",
    element("div", "heading", title, element("span", "rate", `${number(x.records_per_second)} records/s`)),
    ...(x.notes ?? []).map((note) => element("p", "warning", `${note[0].toUpperCase()}${note.slice(1)}.`)),
    element("div", "workers", table([["Place"], ["Node", "name"], ["Busy"], ["Records/s", "number"], ["Waiting", "number"], ["Client", "minor"],
      ["Holding", "number lesser"], ["Records", "number lesser"]], rows)),
    ...(rest ? [element("p", "quiet", `${number(rest)} more places are in the JSON.`)] : [])));
}

/** @type {(job: Summary, now: string) => HTMLElement} */
function endedJob(job, now) {
  const ago = span((Date.parse(now) - Date.parse(job.ended)) / 1000);
  const records = job.outcome === "failed" ? `${number(job.records)} of ${number(job.read)} records done` : `${number(job.records)} records`;
  const entry = element("article", "", element("p", "", element("b", "", `${job.exchange} / ${job.job}`), " ", element("b", job.outcome, job.outcome), " ",
    element("span", "quiet", `${ago} ago · ${records} in ${span(job.seconds)} · ${number(job.rejected)} rejected · ${number(job.restarts)} restarts`)));
  if (job.reason) entry.append(element("p", "", job.reason));
  if (job.reason_withheld) entry.append(element("p", "quiet", "The reason may quote a record. ", withheld("it", "jobs", "show-records")));
  const whose = `Worker ${job.worker?.subtask} on node ${job.worker?.node}`;
  if (job.stderr) entry.append(element("p", "quiet", `${whose} last wrote:`), element("pre", "", job.stderr.join("\n")));
  if (job.stderr_withheld) entry.append(element("p", "quiet", `${whose} wrote to standard error. `, withheld("that", "jobs", "show-stderr")));
  // Of what tells runs of one name apart, this much is the same in every answer.
  return keyed(`${job.exchange}/${job.job}/${job.outcome}/${job.records}`, entry);
}

/** @type {(cluster: Cluster) => void} */
function draw(cluster) {
  const sections = [nodesSection(cluster), ...cluster.standing_exchanges.map(standingSection), ...cluster.jobs.map(jobSection)];
  const idle = cluster.nodes.some((n) => n.state === "down") ? "The nodes that answer have no jobs." : "No jobs are running.";
  if (!cluster.jobs.length) sections.push(keyed("idle", element("section", "quiet", idle)));
  if (cluster.ended_jobs.length) {
    sections.push(keyed("ended", element("section", "", element("h2", "", "Ended lately"), ...cluster.ended_jobs.map((job) => endedJob(job, cluster.time)))));
  }
  patch(byId("view"), sections);
  document.title = `shuffled · ${cluster.asked}`;
  byId("served").textContent = `Served by node ${cluster.asked}`;
  byId("updated").textContent = `Updated ${new Date(cluster.time).toLocaleTimeString()}`;
}

/** Draws the latest answer, unless the reader has selected something to copy. @type {() => void} */
function show() {
  const paused = getSelection()?.isCollapsed === false;
  byId("paused").hidden = !paused;
  if (paused) return;
  if (latest && latest !== drawn) draw(latest.cluster);
  drawn = latest;
  showAge();
}

/** Says how old the page is, if its node has stopped answering. @type {() => void} */
function showAge() {
  const age = latest ? Date.now() - latest.at : 0;
  const stale = Boolean(trouble) || (age > STALE_MS && !document.hidden);
  byId("trouble").hidden = !stale;
  byId("view").classList.toggle("stale", stale);
  if (!stale) return;
  const draining = latest?.cluster.nodes.some((n) => n.name === latest?.cluster.asked && n.state === "draining");
  const who = latest ? `Node ${latest.cluster.asked}` : "Its node";
  const what = draining ? `${who} was draining, and has gone` : `${who} does not answer${trouble && ` (${trouble})`}`;
  // Only the first part is an alert, which would otherwise be read out each second.
  const alert = element("b", "", "This page is out of date.");
  alert.setAttribute("role", "alert");
  patch(byId("trouble"), [alert, element("span", "", ` ${latest ? `What it shows is ${span(age / 1000)} old. ` : ""}${what}. Trying again.`)]);
}

/** @returns {Promise<void>} */
async function refresh() {
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error((await response.text()).trim());
    /** @type {Cluster} */
    const cluster = await response.json();
    trends = new Map(cluster.jobs.map((job) => [jobKey(job), [...(trends.get(jobKey(job)) ?? []), job.records_per_second].slice(-TREND_POINTS)]));
    latest = { cluster, at: Date.now() };
    trouble = "";
  } catch (error) {
    trouble = error instanceof Error ? error.message : String(error);
  }
  setTimeout(refresh, PERIOD_MS);
  show();
}

byId("view").addEventListener("click", ({ target }) => {
  const job = target instanceof HTMLButtonElement ? target.dataset.job : undefined;
  if (!job || !latest) return;
  if (!expanded.delete(job)) expanded.add(job);
  getSelection()?.empty();
  draw(latest.cluster);
});
// The pause shows at once. It ends at a tick, since a new selection starts with an empty one.
document.addEventListener("selectionchange", () => {
  if (getSelection()?.isCollapsed === false) show();
});
setInterval(show, PERIOD_MS);
refresh();
