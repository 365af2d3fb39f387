// @ts-check
// Draws status.json once a second. Whatever comes from a node enters the page as
// a text node, never as markup.

/**
 * @typedef {{name: string, addr: string, state: string, error?: string, version?: string, uptime_seconds: number,
 *   jobs: number, omitted_jobs?: number, pool_bytes: number, pool_used_bytes: number}} NodeStatus
 * @typedef {{subtask: number, node: string, records: number, records_per_second: number, share: number,
 *   credit_bytes: number, queued_bytes: number, busy: number, stuck_seconds: number, output_held: number}} WorkerStatus
 * @typedef {{index: number, records: number, records_per_second: number, blocked: number}} SenderStatus
 * @typedef {{limit: string, reason: string, worker?: {subtask: number},
 *   hot_key?: {key: string, subtask: number, share: number}}} Verdict
 * @typedef {{exchange: string, job: string, route: string, age_seconds: number, records: number,
 *   records_per_second: number, verdict: Verdict, workers: WorkerStatus[], senders: SenderStatus[]}} JobStatus
 * @typedef {{time: string, nodes: NodeStatus[], jobs: JobStatus[]}} Cluster
 * @typedef {Node | string} Child
 */

const PERIOD_MS = 1000;
const TIMEOUT_MS = 10000;
const TREND_POINTS = 60;
// As in the verdict.
const MOSTLY = 0.5;
const STUCK_SECONDS = 2;

/** Recent rates of the running jobs. @type {Map<string, number[]>} */
let trends = new Map();

/** @type {(tag: string, className: string, ...children: Child[]) => HTMLElement} */
function element(tag, className, ...children) {
  const e = document.createElement(tag);
  if (className) e.className = className;
  e.append(...children);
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
  return `${Math.floor(s / 3600)}h${Math.floor(s / 60) % 60}m`;
}

/** @type {(share: number, label: string, className?: string) => HTMLElement} */
function bar(share, label, className = "") {
  const fill = element("span", "");
  fill.style.width = percent(share);
  return element("span", "", element("span", `bar ${className}`, fill), label);
}

/**
 * @param {string[]} header a title that starts with ">" is that of a column of numbers
 * @param {{className?: string, cells: Child[]}[]} rows
 * @returns {HTMLElement}
 */
function table(header, rows) {
  const align = header.map((title) => (title.startsWith(">") ? "number" : ""));
  const head = element("tr", "", ...header.map((title, i) => element("th", align[i], title.replace(/^>/, ""))));
  const body = rows.map((row) => element("tr", row.className ?? "", ...row.cells.map((cell, i) => element("td", align[i], cell))));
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

/** @type {(nodes: NodeStatus[]) => HTMLElement} */
function nodesSection(nodes) {
  const rows = nodes.map((n) => ({
    cells: [n.name, n.addr, element("b", n.state, n.state)].concat(
      n.state === "down"
        ? ["", "", "", ""]
        : [number(n.jobs), bar(n.pool_used_bytes / n.pool_bytes, `${bytes(n.pool_used_bytes)} of ${bytes(n.pool_bytes)}`), span(n.uptime_seconds), n.version ?? ""],
    ),
  }));
  const notes = nodes.flatMap((n) => {
    if (n.state === "down") return [element("p", "down", `Node ${n.name} is down: ${n.error}`)];
    return n.omitted_jobs ? [element("p", "quiet", `Node ${n.name} has too many workers to list, and left out ${n.omitted_jobs} jobs.`)] : [];
  });
  return element("section", "", element("h2", "", "Nodes"), table(["Node", "Address", "State", ">Jobs", "Memory", "Up", "Version"], rows), ...notes);
}

/** @type {(w: WorkerStatus) => Child} */
function workerNote(w) {
  if (w.output_held >= MOSTLY) return "output held";
  return w.stuck_seconds >= STUCK_SECONDS ? element("b", "stuck", `stuck for ${span(w.stuck_seconds)}`) : "";
}

/** @type {(verdict: Verdict) => HTMLElement[]} */
function explanation({ limit, reason, hot_key: hot }) {
  const stages = ["sender", "network", "worker"].flatMap((stage) => ["→", element("span", stage === limit ? "stage limit" : "stage", stage)]);
  const lines = [element("div", "stages", ...stages.slice(1)), element("p", "", element("b", "", `The limit is the ${limit}: `), `${reason}.`)];
  if (hot) {
    lines.push(element("p", "", element("b", "", "Hot key: "), hot.key ? element("code", "", hot.key) : "the empty key",
      ` has ${percent(hot.share)} of the records, and goes to worker ${hot.subtask}.`));
  }
  return lines;
}

/** @type {(job: JobStatus, rates: number[]) => HTMLElement} */
function jobSection(job, rates) {
  const title = element("div", "", element("h2", "", `${job.exchange} / ${job.job}`),
    element("span", "quiet", `route ${job.route} · ${number(job.records)} records in ${span(job.age_seconds)}`));
  const workers = job.workers.map((w) => ({
    className: w.subtask === job.verdict.worker?.subtask ? "limit" : "",
    cells: [String(w.subtask), w.node, number(w.records), number(w.records_per_second), bar(w.share, percent(w.share)),
      bytes(w.queued_bytes), bytes(w.credit_bytes), bar(w.busy, percent(w.busy), "pressure"), workerNote(w)],
  }));
  const senders = job.senders.map((s) => element("p", "quiet",
    `Sender ${s.index}: ${number(s.records)} records, now ${number(s.records_per_second)}/s, waiting to send ${percent(s.blocked)} of the time.`));
  return element("section", "",
    element("div", "heading", title, element("span", "rate", `${number(job.records_per_second)} records/s`), trend(rates)),
    ...explanation(job.verdict),
    element("div", "workers", table(["Worker", "Node", ">Records", ">Records/s", "Share", ">Queued", ">Credit", "Busy", ""], workers)),
    ...senders);
}

/** @type {(cluster: Cluster) => void} */
function draw(cluster) {
  const earlier = trends;
  trends = new Map();
  const jobs = cluster.jobs.map((job) => {
    const id = `${job.exchange}/${job.job}`;
    const rates = [...(earlier.get(id) ?? []), job.records_per_second].slice(-TREND_POINTS);
    trends.set(id, rates);
    return jobSection(job, rates);
  });
  // Redrawing would drop the selection of someone who is copying a key.
  const view = byId("view");
  const selection = getSelection();
  if (selection && !selection.isCollapsed && view.contains(selection.anchorNode)) {
    byId("updated").textContent = "Paused while text is selected";
    return;
  }
  const scrolled = [...view.querySelectorAll(".scroll")].map((e) => e.scrollLeft);
  view.replaceChildren(nodesSection(cluster.nodes), ...(jobs.length ? jobs : [element("section", "quiet", "No jobs are running.")]));
  view.querySelectorAll(".scroll").forEach((e, i) => e.scrollTo(scrolled[i] ?? 0, 0));
  byId("updated").textContent = `Updated ${new Date(cluster.time).toLocaleTimeString()}`;
}

/** @returns {Promise<void>} */
async function refresh() {
  let trouble = "";
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error((await response.text()).trim());
    draw(await response.json());
  } catch (error) {
    trouble = `This node does not answer (${error instanceof Error ? error.message : error}). Trying again.`;
  }
  byId("trouble").textContent = trouble;
  byId("trouble").hidden = !trouble;
  byId("view").classList.toggle("stale", Boolean(trouble));
  setTimeout(refresh, PERIOD_MS);
}

refresh();
