// Why was this query slow? The reads of queries and clients, and the reasons for their misses.

import { el, gauge, link, table } from "./dom.js";
import { bytes, clock, duration, percent, seconds } from "./format.js";

/**
 * @import {Figures, Reads, Served, SlowRead, Tally} from "./api.js"
 * @import {Child, Column} from "./dom.js"
 */

/** The most queries that the router lists. */
export const maxQueries = 1000;

/** @type {Record<string, string>} */
const meanings = {
  cold: "No node remembers holding these pages. cachectl warm loads files before they are needed.",
  evicted: "The pages had made way for others. More capacity, or a larger quota, would keep them.",
  new_version: "The files had been replaced since they were cached.",
  filtered: "The policy says not to keep them, or the files are encrypted or only just written.",
  expired: "The pages had outlived their TTL.",
  damaged: "The pages failed their check on disk, and were fetched again.",
  disk_unavailable: "A disk, or every node that should hold them, was out of service.",
};

/** @param {Served} s @returns {number} */
export function served(s) {
  return Number(s.cacheBytes) + Number(s.peerBytes) + Number(s.originBytes);
}

/** @param {Reads} a @param {Reads} b @returns {Reads} */
export function sum(a, b) {
  /** @param {string} [x] @param {string} [y] */
  const add = (x = "0", y = "0") => `${Number(x) + Number(y)}`;
  return {
    cacheBytes: add(a.cacheBytes, b.cacheBytes), peerBytes: add(a.peerBytes, b.peerBytes), originBytes: add(a.originBytes, b.originBytes),
    originFetchedBytes: add(a.originFetchedBytes, b.originFetchedBytes),
    missBytes: Object.fromEntries(Object.keys({ ...a.missBytes, ...b.missBytes }).map((why) => [why, add(a.missBytes[why], b.missBytes[why])])),
  };
}

/** @param {Served} s @returns {HTMLElement} */
export function hitRate(s) {
  const [cache, peer, origin] = [s.cacheBytes, s.peerBytes, s.originBytes].map((n) => Number(n) / served(s));
  return Object.assign(gauge([["hit", cache], ["peer", peer], ["miss", origin]], percent(cache + peer)), {
    title: `${bytes(s.cacheBytes)} from the node called, ${bytes(s.peerBytes)} from peers, ${bytes(s.originBytes)} from the origin`,
  });
}

/** @param {Reads} tally @returns {{name: string, count: number, meaning: string}[]} The largest first. */
function reasonsOf(tally) {
  return Object.entries(tally.missBytes)
    .map(([reason, count]) => ({ name: reason.replaceAll("_", " "), count: Number(count), meaning: meanings[reason] ?? "" }))
    .filter((reason) => reason.count > 0)
    .sort((a, b) => b.count - a.count);
}

/** @param {Reads} tally @returns {Child} */
export function misses(tally) {
  return reasonsOf(tally).map((r) => `${r.name} ${percent(r.count / served(tally))}`).join(", ") || el("span", "quiet", "none");
}

/** @param {Tally} tally @returns {number} The share of the reads' time that went on waiting for the origin. */
function originWait(tally) {
  return seconds(tally.originTime) / seconds(tally.elapsed);
}

/** @param {string} id @returns {HTMLElement} */
function queryLink(id) {
  return link(id, { query: id }, "queries-section");
}

/** @type {Column<Figures>[]} */
const figureColumns = [
  { title: "Served", kind: "number", cell: (f) => bytes(served(f.tally)) },
  { title: "Hit rate", cell: (f) => hitRate(f.tally) },
  { title: "Fetched", kind: "number", hint: "Really read from the origin", cell: (f) => bytes(f.tally.originFetchedBytes) },
  { title: "Misses", kind: "name", cell: (f) => misses(f.tally) },
  { title: "Read time", kind: "number", hint: "Summed over reads, which may overlap", cell: (f) => duration(seconds(f.tally.elapsed)) },
  { title: "On the origin", kind: "number", hint: "The share of the read time", cell: (f) => percent(originWait(f.tally)) },
  { title: "Errors", kind: "number", cell: (f) => el("span", f.errors === "0" ? "quiet" : "toned bad", f.errors) },
];

/** @param {Figures[]} rows @returns {HTMLElement} */
export function queriesView(rows) {
  return table("queries", [
    { title: "Query", kind: "name", cell: (f) => queryLink(f.name) },
    { title: "Client", kind: "name", cell: (f) => f.client || "several" },
    { title: "Last read", cell: (f) => (f.last ? clock(f.last) : "–") },
    ...figureColumns,
  ], rows, (f) => f.name, "No recent read had a query ID. Stock engines send none: look at their tables and clients.", maxQueries);
}

/** @param {Figures[]} rows @returns {HTMLElement} */
export function clientsView(rows) {
  return table("clients", [{ title: "Client, over 5 min", kind: "name", cell: (f) => f.name }, ...figureColumns],
    rows, (f) => f.name, "No client has read in the last 5 minutes.");
}

/** @param {SlowRead[]} reads @returns {HTMLElement} */
export function slowReadsView(reads) {
  return table("slow reads", [
    { title: "Path", kind: "name", cell: (r) => link(r.path, { file: r.path }, "locate-section") },
    { title: "Query", kind: "name", cell: (r) => (r.queryId ? queryLink(r.queryId) : "–") },
    { title: "Node", kind: "name", cell: (r) => r.node },
    { title: "Ended", cell: (r) => clock(r.ended) },
    { title: "Length", kind: "number", cell: (r) => bytes(r.length) },
    { title: "Misses", kind: "name", cell: (r) => misses(r.tally) },
    { title: "Took", kind: "number", cell: (r) => duration(seconds(r.tally.elapsed)) },
    { title: "On the origin", kind: "number", cell: (r) => percent(originWait(r.tally)) },
  ], reads, (r) => `${r.node} ${r.ended} ${r.path}`, "No recent read took as long as the nodes' --slow-read.");
}

/** @param {Record<string, string>} byKind @returns {string} */
function requests(byKind) {
  return Object.entries(byKind).map(([kind, count]) => `${count} ${kind.toUpperCase()}`).join(", ") || "none";
}

/** @param {Figures} figures @returns {HTMLElement} */
export function explanation({ name, tally, errors }) {
  const [elapsed, peers, origin] = [tally.elapsed, tally.peerTime, tally.originTime].map(seconds);
  const sources = [
    { name: "cache", tone: "hit", count: Number(tally.cacheBytes), meaning: "The node that was called held the pages." },
    { name: "peer", tone: "peer", count: Number(tally.peerBytes), meaning: "Another node held the pages, which cost a hop." },
    ...reasonsOf(tally).map((reason) => ({ ...reason, tone: "miss" })),
  ];
  return el("div", "explanation",
    el("h3", "", name),
    el("p", "",
      `Reads: ${tally.reads}. Errors: ${errors}. They took ${duration(elapsed)} in all: ${duration(origin)} waiting for the origin, `,
      `${duration(peers)} reading through peers, and ${duration(Math.max(elapsed - origin - peers, 0))} on disks and sending to the client. `,
      `${bytes(tally.originFetchedBytes)} was fetched from the origin.`),
    el("p", "",
      `Requests: ${requests(tally.clientRequests)} from the client, and ${requests(tally.originRequests)} to the origin. `,
      `Version checks took ${duration(seconds(tally.checkTime))}. Stale answers: ${tally.staleAnswers}.`),
    ...sources.filter((s) => s.count > 0).map((s) => el("div", "source",
      el("span", "", s.name), gauge([[s.tone, s.count / served(tally)]], bytes(s.count)), el("span", "quiet", s.meaning))));
}
