// Which tables should it hold? Each table's reads, its room, and what more room would bring.

import { el, filterOf, gauge, svg, table } from "./dom.js";
import { bytes, percent } from "./format.js";
import { hitRate, misses, served } from "./reads.js";

/**
 * @import {Answers, Figures, Overview, Scope, Shadow, ShadowTable, Tally} from "./api.js"
 * @import {Child, Column} from "./dom.js"
 * @typedef {{name: string, tally?: Tally, usage?: Scope, shadow?: ShadowTable}} Row
 */

/** A curve's label gives the size that brings this much of all that any size can. */
const nearlyAll = 0.95;

/**
 * Joins what is known of each table: those being read come first. A database or schema gets a row
 * only for its quota.
 * @param {Figures[]} top
 * @param {ShadowTable[]} shadows
 * @param {Scope[]} scopes
 * @returns {Row[]}
 */
function join(top, shadows, scopes) {
  /** @type {Map<string, Row>} */
  const rows = new Map();
  /** @param {string} name @param {Partial<Row>} part */
  const add = (name, part) => rows.set(name, { ...rows.get(name), ...part, name });
  for (const { name, tally } of top) add(name, { tally });
  for (const shadow of shadows) add(shadow.scope, { shadow });
  const parents = new Set(scopes.map(({ scope }) => scope.replace(/\/?[^/]*$/, "")));
  for (const usage of scopes.toSorted((a, b) => Number(b.usedBytes) - Number(a.usedBytes))) {
    if (usage.quotaBytes || rows.has(usage.scope) || !parents.has(usage.scope)) add(usage.scope, { usage });
  }
  return [...rows.values()];
}

/** @param {Row} row @returns {Child} */
function room({ usage }) {
  if (!usage?.quotaBytes) return usage ? el("span", "", bytes(usage.usedBytes), el("span", "quiet", ", no quota")) : "nothing";
  const used = Number(usage.usedBytes) / Number(usage.quotaBytes);
  return Object.assign(gauge([["hit", used]], `${bytes(usage.usedBytes)} of ${bytes(usage.quotaBytes)}`), {
    title: `The fullest node holds ${bytes(usage.fullestNodeBytes)} of its ${bytes(usage.nodeQuotaBytes ?? 0)}`,
  });
}

/**
 * Draws the hit rate against the room on each node, on a logarithmic scale that all tables share.
 * @param {Row} row
 * @param {Shadow} report
 * @returns {Child}
 */
function curve({ shadow, usage }, report) {
  if (!shadow) return "–";
  const rates = shadow.hitBytes.map((hit) => Number(hit) / Number(shadow.readBytes));
  const best = rates.at(-1);
  if (!best) return el("span", "quiet", "nothing was read twice");

  const sizes = report.curveSizeBytes.map(Number);
  const capacity = Number(report.capacityBytes) / report.nodes;
  const limit = Math.min(Number(usage?.nodeQuotaBytes ?? capacity), capacity);
  const widest = 2 * Math.max(capacity, ...sizes);
  /** @param {number} size */
  const x = (size) => Math.max(0, (100 * Math.log(size / sizes[0])) / Math.log(widest / sizes[0]));
  const line = `M${rates.map((r, i) => `${x(sizes[i])} ${100 - 100 * r}`).join("L")}H100`;
  const enough = rates.findIndex((r) => r >= nearlyAll * best);
  const atLimit = rates.findLast((_, i) => sizes[i] <= limit) ?? 0;
  return el("span", "gauge",
    svg("svg", { class: "curve hit", viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img" },
      svg("title", {}, `${percent(atLimit)} at the dashed line, the ${bytes(limit)} that it may take on a node. Working set: ${bytes(shadow.workingSetBytes)}`),
      svg("path", { class: "area", d: `${line}V100H0Z` }),
      svg("path", { class: "line", d: line }),
      svg("path", { class: "limit", d: `M${x(limit)} 0V100` })),
    `${percent(rates[enough])} with ${bytes(sizes[enough])}`);
}

/** @param {Figures[]} top @param {Overview | undefined} overview @param {Shadow | undefined} report @returns {HTMLElement} */
export function tablesView(top, overview, report) {
  /** @type {Column<Row>[]} */
  const columns = [
    { title: "Table", kind: "name", cell: (r) => r.name },
    { title: "Served in 5 min", kind: "number", cell: (r) => (r.tally ? bytes(served(r.tally)) : "–") },
    { title: "Hit rate", cell: (r) => (r.tally ? hitRate(r.tally) : "–") },
    { title: "Fetched", kind: "number", hint: "Really read from the origin", cell: (r) => (r.tally ? bytes(r.tally.originFetchedBytes) : "–") },
    { title: "Misses", kind: "name", cell: (r) => (r.tally ? misses(r.tally) : "–") },
  ];
  if (overview) columns.push({ title: "Held", cell: room });
  if (report) {
    columns.push({
      title: "Hit rate by room on each node", cell: (r) => curve(r, report),
      hint: "What the last days' reads would have hit. The dashed line is the table's quota, or else a node's capacity",
    });
  }
  const matches = filterOf("tables-filter");
  return table("tables", columns, join(top, report?.tables ?? [], overview?.scopes ?? []).filter((r) => matches(r.name)), "No table to show.");
}

/** @param {Answers["advice"]} advice @returns {HTMLElement[]} */
export function adviceView({ policy, hitRate, admitAllHitRate }) {
  return [el("p", "", `Predicted hit rate: ${percent(hitRate)} with this policy, and ${percent(admitAllHitRate)} admitting everything.`), el("pre", "", policy)];
}
