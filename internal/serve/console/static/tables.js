// Which tables should it hold? Each table's reads, its room, and what more room would bring. Every size
// is the whole cluster's.

import { el, gauge, plot, svg, table } from "./dom.js";
import { bytes, percent } from "./format.js";
import { hitRate, misses, served, sum } from "./reads.js";
import { chosen } from "./url.js";

/**
 * @import {Answers, Figures, Overview, Reads, Scope, Shadow, ShadowTable} from "./api.js"
 * @import {Child, Column} from "./dom.js"
 * @typedef {{name: string, isParent: boolean, reads?: Reads, usage?: Scope, shadow?: ShadowTable}} Row
 */

/** A curve's label gives the size that brings this much of all that any size can. */
const nearlyAll = 0.95;

/** @param {string} scope @returns {string[]} The scopes above it. A nested schema, "db/a:b", lies in "db/a/b". */
function parentsOf(scope) {
  const nested = scope.match(/^([^/]+\/[^/:]+):([^/:]+)(:[^/:]+)*$/);
  const parent = nested ? `${nested[1]}/${nested[2]}` : scope.replace(/\/?[^/]*$/, "");
  return parent ? [parent, ...parentsOf(parent)] : [];
}

/**
 * Joins what is known of each table, the most read first. As in cachectl tables, a database or schema gets
 * a row for its quota or for files of its own that are being read, and a row includes all that is under it.
 * @param {Figures[]} top
 * @param {ShadowTable[]} shadows
 * @param {Scope[]} scopes
 * @returns {Row[]}
 */
function join(top, shadows, scopes) {
  const usages = new Map(scopes.map((usage) => [usage.scope, usage]));
  const curves = new Map(shadows.map((shadow) => [shadow.scope, shadow]));
  const read = top.map(({ name }) => name);
  const known = [...usages.keys(), ...curves.keys()];
  const parents = new Set([...read, ...known].flatMap(parentsOf));

  /** @type {Map<string, Row>} */
  const rows = new Map([...read, ...known.filter((name) => !parents.has(name) || usages.get(name)?.quotaBytes)]
    .map((name) => [name, { name, isParent: parents.has(name), usage: usages.get(name), shadow: curves.get(name) }]));
  for (const { name, tally } of top) {
    for (const row of [name, ...parentsOf(name)].map((scope) => rows.get(scope))) {
      if (row) row.reads = row.reads ? sum(row.reads, tally) : tally;
    }
  }
  /** @param {Row} row */
  const sizes = ({ reads, usage }) => [reads ? served(reads) : 0, Number(usage?.usedBytes ?? 0)];
  return [...rows.values()].sort((a, b) => sizes(b)[0] - sizes(a)[0] || sizes(b)[1] - sizes(a)[1]);
}

/** @param {Row} row @returns {Child} */
function room({ usage }) {
  if (!usage?.quotaBytes) return usage ? bytes(usage.usedBytes) : "nothing";
  return gauge([["hit", Number(usage.usedBytes) / Number(usage.quotaBytes)]], `${bytes(usage.usedBytes)} of ${bytes(usage.quotaBytes)}`);
}

/** @param {Row} row @returns {Child} */
function fullest({ usage }) {
  if (!usage) return "–";
  const share = percent(Number(usage.fullestNodeBytes) / Number(usage.nodeQuotaBytes ?? usage.usedBytes));
  return el("div", "", el("p", "", usage.fullestNode), el("p", "quiet", usage.nodeQuotaBytes ? `${share} of its quota` : `${share} of all held`));
}

/**
 * Draws the hit rate against the room, on a logarithmic scale that all tables share.
 * @param {Row} row
 * @param {Shadow} report
 * @returns {Child}
 */
function curve({ shadow, usage, isParent }, report) {
  if (!shadow || isParent) return "–";
  const rates = shadow.hitBytes.map((hit) => Number(hit) / Number(shadow.readBytes));
  const best = rates.at(-1);
  if (!best) return el("span", "quiet", "nothing was read twice");

  const sizes = report.curveSizeBytes.map((size) => Number(size) * report.nodes);
  const capacity = Number(report.capacityBytes);
  const limit = Math.min(Number(usage?.quotaBytes ?? capacity), capacity);
  const widest = 2 * Math.max(capacity, ...sizes);
  /** @param {number} size */
  const x = (size) => Math.max(0, (100 * Math.log(size / sizes[0])) / Math.log(widest / sizes[0]));
  const line = `M${rates.map((r, i) => `${x(sizes[i])} ${100 - 100 * r}`).join("L")}H100`;
  const enough = rates.findIndex((r) => r >= nearlyAll * best);
  const atLimit = rates.findLast((_, i) => sizes[i] <= limit) ?? 0;
  return el("div", "row",
    plot("curve hit", "Hit rate by room", ["100%", "0%"], [bytes(sizes[0]), bytes(widest)],
      svg("path", { class: "area", d: `${line}V100H0Z` }),
      svg("path", { class: "line", d: line }),
      svg("path", { class: "limit", d: `M${x(limit)} 0V100` })),
    el("div", "",
      el("p", "", `${percent(rates[enough])} with ${bytes(sizes[enough])}`),
      el("p", "quiet", `${percent(atLimit)} at its limit`)));
}

/** @param {Figures[]} top @param {Overview | undefined} overview @param {Shadow | undefined} report @returns {HTMLElement} */
export function tablesView(top, overview, report) {
  /** @type {(cell: (reads: Reads) => Child) => (row: Row) => Child} */
  const ofReads = (cell) => (row) => (row.reads ? cell(row.reads) : "–");
  /** @type {Column<Row>[]} */
  const columns = [
    { title: "Table", kind: "name", cell: (r) => el("span", "", r.name, el("span", "quiet", r.isParent ? " and all in it" : "")) },
    { title: "Served in 5 min", kind: "number", cell: ofReads((reads) => bytes(served(reads))) },
    { title: "Hit rate", cell: ofReads(hitRate) },
    { title: "Fetched", kind: "number", hint: "Really read from the origin", cell: ofReads((reads) => bytes(reads.originFetchedBytes)) },
    { title: "Misses", kind: "name", cell: ofReads(misses) },
  ];
  if (overview) columns.push({ title: "Held in the cluster", cell: room }, { title: "Fullest node", cell: fullest });
  if (report) {
    columns.push({
      title: "Hit rate by room in the cluster", cell: (r) => curve(r, report),
      hint: "What the last days' reads would have hit. The dashed line is the table's quota, or else the capacity",
    });
  }
  const wanted = chosen("table").toLowerCase();
  const rows = join(top, report?.tables ?? [], overview?.scopes ?? []).filter((r) => r.name.toLowerCase().includes(wanted));
  return table("tables", columns, rows, (r) => r.name, "No table to show.");
}

/** @param {Answers["advice"]} advice @returns {HTMLElement[]} */
export function adviceView({ policy, hitRate, admitAllHitRate }) {
  return [
    el("p", "", `Predicted hit rate: ${percent(hitRate)} with this policy, and ${percent(admitAllHitRate)} admitting everything.`),
    Object.assign(el("pre", "", policy), { id: "policy" }),
  ];
}
