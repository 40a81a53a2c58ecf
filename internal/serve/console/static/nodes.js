// Is it healthy? The nodes, the worst first.

import { el, enter, filterOf, gauge, table } from "./dom.js";
import { bytes, names, percent } from "./format.js";
import { hitRate } from "./reads.js";
import { tile } from "./traffic.js";

/** @import {Answers, CacheNode, Overview, Status} from "./api.js" */

/** The states of a node, the worst first. @type {Record<string, {word: string, tone: string}>} */
const states = {
  HEALTH_LOST: { word: "lost", tone: "bad" },
  HEALTH_SILENT: { word: "not answering", tone: "bad" },
  HEALTH_DISK_FAULT: { word: "disk fault", tone: "bad" },
  HEALTH_DRAINING: { word: "draining", tone: "warn" },
  HEALTH_UNREADY: { word: "not ready", tone: "warn" },
  HEALTH_RESTORING: { word: "restoring", tone: "warn" },
  HEALTH_OK: { word: "ok", tone: "good" },
};

/** From this many nodes, a map shows them all at once. */
const mapFrom = 11;

/** @param {CacheNode[]} nodes @returns {CacheNode[]} */
function worstFirst(nodes) {
  const order = Object.keys(states);
  return nodes.toSorted((a, b) => order.indexOf(a.health) - order.indexOf(b.health));
}

/** @param {import("./api.js").Space | undefined} space @returns {number} */
function fillOf(space) {
  return Number(space?.usedBytes) / Number(space?.capacityBytes);
}

/** @param {Overview} overview @returns {HTMLElement} */
export function healthTile({ nodes }) {
  if (nodes.length === 0) return tile("Healthy nodes", "None", "check the router's --join", "bad");
  const unwell = worstFirst(nodes).filter((n) => n.health !== "HEALTH_OK");
  const counts = Object.entries(states).flatMap(([health, { word }]) => {
    const count = unwell.filter((n) => n.health === health).length;
    return count > 0 ? [`${count} ${word}`] : [];
  });
  const { tone } = states[unwell[0]?.health ?? "HEALTH_OK"];
  return tile("Healthy nodes", `${nodes.length - unwell.length} of ${nodes.length}`, counts.join(", ") || "all is well", tone);
}

/** @param {Overview} overview @returns {HTMLElement} */
export function spaceTile({ totals }) {
  return tile("Disk in use", percent(fillOf(totals)), `${bytes(totals.usedBytes)} of ${bytes(totals.capacityBytes)}`);
}

/** @param {Overview | undefined} overview @returns {string[]} What is wrong with the disks, if anything. */
export function diskProblems(overview) {
  const faults = (overview?.nodes ?? []).flatMap(({ member, status }) =>
    (status?.disks ?? []).filter((disk) => disk.fault).map((disk) => `${disk.dir} on ${member.id} (${disk.fault})`));
  return faults.length > 0 ? [`Out of service: ${names(faults)}.`] : [];
}

/** @param {CacheNode} node @returns {HTMLElement} A square that fills as the node's disk does. */
function square({ member, health, status }) {
  const level = el("span", "");
  level.style.height = percent(fillOf(status) || 0);
  return Object.assign(enter("nodes-filter", member.id, level), {
    className: states[health].tone,
    title: `${member.id}: ${states[health].word}${status ? `, ${percent(fillOf(status))} full` : ""}`,
  });
}

/** @param {Overview} overview @returns {HTMLElement[]} */
export function nodesView({ nodes }) {
  /** @type {(cell: (status: Status) => import("./dom.js").Child) => (node: CacheNode) => import("./dom.js").Child} */
  const ofStatus = (cell) => (node) => (node.status ? cell(node.status) : "–");
  const matches = filterOf("nodes-filter");
  const list = table("nodes", [
    { title: "Node", kind: "name", cell: (n) => n.member.id },
    { title: "Health", cell: (n) => el("span", `badge ${states[n.health].tone}`, states[n.health].word) },
    { title: "Host", kind: "name", cell: (n) => n.member.host },
    { title: "Share", kind: "number", hint: "The share of all sections for which it is the first choice", cell: (n) => percent(n.share) },
    { title: "Disk", cell: ofStatus((s) => gauge([["hit", fillOf(s)]], `${bytes(s.usedBytes)} of ${bytes(s.capacityBytes)}`)) },
    { title: "Hit rate since its start", cell: ofStatus(hitRate) },
    { title: "Fetched", kind: "number", hint: "Really read from the origin since its start", cell: ofStatus((s) => bytes(s.originFetchedBytes)) },
  ], worstFirst(nodes).filter((n) => matches(n.member.id) || matches(n.member.host)), "No node to show.");
  return nodes.length < mapFrom ? [list] : [el("div", "node-map", ...nodes.map(square)), list];
}

/** @type {Record<string, {word: string, tone: string}>} */
const severities = {
  SEVERITY_PROBLEM: { word: "problem", tone: "bad" },
  SEVERITY_WARNING: { word: "warning", tone: "warn" },
  SEVERITY_OK: { word: "ok", tone: "good" },
};

/** @param {Answers["doctor"]} answer @returns {HTMLElement[]} */
export function checksView({ findings }) {
  const order = Object.keys(severities);
  return [table("findings", [
    { title: "Result", cell: (f) => el("span", `badge ${severities[f.severity].tone}`, severities[f.severity].word) },
    { title: "Check", cell: (f) => f.check },
    { title: "Finding", kind: "name", cell: (f) => f.text },
    { title: "On", kind: "name", cell: (f) => names(f.members) },
    { title: "What to do", kind: "name", cell: (f) => f.remedy },
  ], findings.toSorted((a, b) => order.indexOf(a.severity) - order.indexOf(b.severity)), "Nothing was checked.")];
}
