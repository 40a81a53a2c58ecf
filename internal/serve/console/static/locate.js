// Where is this file? Who prefers each of its sections, and who has it.

import { el, gauge, table } from "./dom.js";
import { bytes, percent } from "./format.js";

/** @import {Answers, Holder, Section} from "./api.js" */

/** @param {Section} section @param {Holder} holder @returns {HTMLElement} */
function holding(section, { id, bytes: held, replicaBytes }) {
  const share = Number(held) / Number(section.length);
  const isReplica = Number(replicaBytes) > 0;
  return gauge([[isReplica ? "peer" : "hit", share]], `${id}: ${percent(share)}${isReplica ? ` (${bytes(replicaBytes)} as replicas)` : ""}`);
}

/**
 * Two nodes may hold the same part of a section or different ones, so only the larger part counts.
 * @param {Section[]} sections
 * @param {number} length
 * @returns {HTMLElement}
 */
function totalShare(sections, length) {
  const largest = sections.map(({ holders }) => Math.max(0, ...holders.map((h) => Number(h.bytes))));
  const held = largest.reduce((a, b) => a + b, 0);
  const mayBeMore = sections.some((s, i) => s.holders.length > 1 && largest[i] < Number(s.length));
  return gauge([["hit", held / length]], `${mayBeMore ? "At least " : ""}${percent(length > 0 ? held / length : 1)} is cached`);
}

/** @param {Answers["locate"]} answer @returns {HTMLElement[]} */
export function locationView({ path, version, sections }) {
  return [
    el("h3", "", `${path}, ${bytes(version.length)}`),
    totalShare(sections, Number(version.length)),
    table("sections", [
      { title: "Section at", cell: (s) => bytes(s.offset) },
      { title: "Length", kind: "number", cell: (s) => bytes(s.length) },
      { title: "First choice", kind: "name", cell: (s) => s.preferred[0] ?? "–" },
      { title: "Second choice", kind: "name", cell: (s) => s.preferred[1] ?? "–" },
      { title: "Held by", cell: (s) => (s.holders.length > 0 ? el("div", "", ...s.holders.map((h) => holding(s, h))) : "no node") },
    ], sections, (s) => s.offset, "The file is empty."),
  ];
}
