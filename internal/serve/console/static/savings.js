// What has it saved? The figures of cachectl report.

import { el, gauge, table, tile } from "./dom.js";
import { bytes, clock, count, duration, money, percent, seconds } from "./format.js";

/**
 * @import {Answers, SavingsRow} from "./api.js"
 * @import {Column} from "./dom.js"
 */

/** @param {string} text @param {number | string} amount @returns {HTMLElement} */
function saving(text, amount) {
  return el("span", Number(amount) < 0 ? "toned bad" : "", text);
}

/** @type {Column<SavingsRow>} */
const savedBytes = { title: "Bytes saved", kind: "number", cell: (r) => saving(bytes(r.savedBytes), r.savedBytes) };
/** @type {Column<SavingsRow>} */
const savedMoney = { title: "Money saved", kind: "number", cell: (r) => saving(money(r.savedMoney), r.savedMoney) };

/** @param {string} title @param {string} noun @param {SavingsRow[]} rows @returns {HTMLElement} */
function savingsTable(title, noun, rows) {
  return table(noun, [
    { title, kind: "name", cell: (r) => r.name },
    savedMoney,
    savedBytes,
    { title: "Requests saved", kind: "number", cell: (r) => saving(count(r.savedRequests), r.savedRequests) },
    { title: "Served", kind: "number", cell: (r) => bytes(r.servedBytes) },
    { title: "Hit rate", kind: "number", cell: (r) => percent(Number(r.hitBytes) / Number(r.servedBytes)) },
    { title: "Fetched", kind: "number", cell: (r) => bytes(r.fetchedBytes) },
    { title: "Requests", kind: "number", cell: (r) => count(r.requests) },
    { title: "To the origin", kind: "number", cell: (r) => count(r.originRequests) },
  ], rows, (r) => r.name, "Nothing was read in this period.");
}

/** @param {string} title @param {string} note @param {HTMLElement} content @returns {HTMLElement} */
function card(title, note, content) {
  return el("section", "card", el("div", "heading", el("h2", "", title), el("span", "quiet", note)), content);
}

/** @param {Answers["report"]} report @returns {HTMLElement[]} */
export function savingsView(report) {
  const { total } = report;
  const sizes = table("sizes", [
    { title: "Size", cell: (s) => (s.factor === 1 ? "as now" : `${s.factor} ×`) },
    { title: "Capacity", kind: "number", cell: (s) => bytes(s.capacityBytes) },
    { title: "Hit rate", cell: (s) => gauge([["hit", s.hitRate]], percent(s.hitRate)) },
  ], report.sizes, (s) => `${s.factor}`, "Nothing was read in the last days.");
  const least = table("least earning tables", [
    { title: "Table", kind: "name", cell: (r) => r.name },
    { title: "Held", kind: "number", cell: (r) => bytes(r.heldBytes) },
    savedBytes,
    { title: "Money a GiB held", kind: "number", cell: (r) => saving(money(r.savedMoney * 2 ** 30 / Number(r.heldBytes)), r.savedMoney) },
  ], report.leastEarning, (r) => r.name, "No table is cached.");

  return [
    el("div", "unknown-nodes", ...report.unknown.map((node) => el("p", "notice warn", `Unknown, and left out: ${node.id} ${node.reason}.`))),
    el("div", "tiles",
      tile("Money saved", money(total.savedMoney), `since ${clock(report.from)}`),
      tile("Bytes saved", bytes(total.savedBytes), `of ${bytes(total.servedBytes)} served`),
      tile("Requests saved", count(total.savedRequests), `of ${count(total.requests)} served`),
      tile("Hit rate", percent(Number(total.hitBytes) / Number(total.servedBytes)), `${bytes(total.hitBytes)} from the cache`)),
    card("By table", "Saved is what clients were served, less what the cache fetched", savingsTable("Table", "saving tables", report.tables)),
    card("By key", "(cache) is its own work, such as warming, checks and unread prefetches", savingsTable("Key", "keys", report.keys)),
    el("div", "columns",
      card("At another size", report.sizesWindow ? `Predicted from the last ${duration(seconds(report.sizesWindow))}` : "", sizes),
      card("Tables that earn the least", "For the room that they take now", least)),
  ];
}
