// The nodes, the worst first, in the states that the router gives them.

import { el, gauge, link, table, tile } from "./dom.js";
import { bytes, clock, percent } from "./format.js";
import { hitRate } from "./reads.js";
import { chosen } from "./url.js";

/**
 * @import {CacheNode, Overview, Space, Status} from "./api.js"
 * @import {Child} from "./dom.js"
 */

/** The worst first. @type {Record<string, {word: string, tone: string}>} */
const states = {
  HEALTH_LOST: { word: "lost", tone: "bad" },
  HEALTH_SILENT: { word: "not answering", tone: "bad" },
  HEALTH_DISK_FAULT: { word: "disk fault", tone: "bad" },
  HEALTH_PROBLEM: { word: "problem", tone: "bad" },
  HEALTH_DRAINING: { word: "draining", tone: "warn" },
  HEALTH_UNREADY: { word: "not ready", tone: "warn" },
  HEALTH_RESTORING: { word: "restoring", tone: "warn" },
  HEALTH_LEFT: { word: "left", tone: "unknown" },
  HEALTH_OK: { word: "ok", tone: "good" },
};
const unknown = { word: "unknown", tone: "unknown" };

/** From this many nodes, a map shows them all at once. */
const mapFrom = 11;

/** @param {Overview} overview @returns {CacheNode[]} */
function worstFirst({ nodes, left }) {
  const order = Object.keys(states);
  return [...nodes, ...left].sort((a, b) => order.indexOf(a.health) - order.indexOf(b.health));
}

/** @param {Space | undefined} space @returns {number} */
function fillOf(space) {
  return Number(space?.usedBytes) / Number(space?.capacityBytes);
}

/** @param {Overview} overview @returns {string} How many nodes are in each state. */
export function nodeCounts(overview) {
  const byState = Map.groupBy(worstFirst(overview), (node) => (states[node.health] ?? unknown).word);
  return `nodes: ${[...byState].map(([word, nodes]) => `${nodes.length} ${word}`).join(", ") || "none"}`;
}

/** @param {Overview} overview @returns {HTMLElement} */
export function spaceTile({ totals }) {
  return tile("Disk in use", percent(fillOf(totals)), `${bytes(totals.usedBytes)} of ${bytes(totals.capacityBytes)}`);
}

/** @param {CacheNode[]} nodes @returns {CacheNode[]} The node that the filter names, or else those that it is part of. */
function filtered(nodes) {
  const wanted = chosen("node");
  const named = nodes.filter(({ member }) => member.id === wanted);
  return named.length > 0 ? named : nodes.filter(({ member }) => `${member.id}\n${member.host}`.toLowerCase().includes(wanted.toLowerCase()));
}

/** @param {Overview} overview @param {boolean} isCurrent @returns {HTMLElement[]} */
export function nodesView(overview, isCurrent) {
  /** @param {CacheNode} node */
  const stateOf = (node) => (isCurrent && states[node.health]) || unknown;
  /** @type {(cell: (status: Status) => Child) => (node: CacheNode) => Child} */
  const ofStatus = (cell) => (node) => (node.status ? cell(node.status) : "–");
  /** A square that fills as the node's disk does. @param {CacheNode} node */
  const square = (node) => {
    const level = el("span", "");
    level.style.height = percent(fillOf(node.status) || 0);
    const element = Object.assign(link(level, { node: node.member.id }), {
      className: stateOf(node).tone,
      title: `${node.member.id}: ${stateOf(node).word}${node.status ? `, ${percent(fillOf(node.status))} full` : ""}`,
    });
    element.dataset.key = node.member.id;
    return element;
  };

  const list = table("nodes", [
    { title: "Node", kind: "name", cell: (n) => n.member.id },
    { title: "Health", cell: (n) => el("span", "", el("span", `badge ${stateOf(n).tone}`, stateOf(n).word), n.goneSince ? ` at ${clock(n.goneSince)}` : "") },
    { title: "Host", kind: "name", cell: (n) => n.member.host },
    { title: "Share", kind: "number", hint: "The share of all sections for which it is the first choice", cell: (n) => percent(n.share) },
    { title: "Disk", cell: ofStatus((s) => gauge([["hit", fillOf(s)]], `${bytes(s.usedBytes)} of ${bytes(s.capacityBytes)}`)) },
    { title: "Hit rate since its start", cell: ofStatus(hitRate) },
    { title: "Fetched", kind: "number", hint: "Really read from the origin since its start", cell: ofStatus((s) => bytes(s.originFetchedBytes)) },
  ], filtered(worstFirst(overview)), (n) => n.member.id, "No node to show.");
  return [el("div", "node-map", ...(overview.nodes.length < mapFrom ? [] : overview.nodes.map(square))), list];
}
