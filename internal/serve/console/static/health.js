// Is it healthy? The router's verdict, shown as it is. With no current verdict the health is unknown.

import { el, table } from "./dom.js";
import { names } from "./format.js";

/**
 * @import {Answers, Finding, Verdict} from "./api.js"
 * @typedef {{tone: string, sign: string, summary: string}} Standing
 */

/** The worst first. @type {Record<string, {word: string, tone: string, sign: string}>} */
const severities = {
  SEVERITY_PROBLEM: { word: "problem", tone: "bad", sign: "✖" },
  SEVERITY_WARNING: { word: "warning", tone: "warn", sign: "▲" },
  SEVERITY_OK: { word: "ok", tone: "good", sign: "✔" },
};

/** @param {Verdict | undefined} verdict @returns {Standing} */
export function standing(verdict) {
  const severity = severities[verdict?.severity ?? ""];
  return verdict && severity ? { ...severity, summary: verdict.summary } : { tone: "unknown", sign: "?", summary: "health unknown" };
}

/** @param {Finding} finding @returns {HTMLElement} */
export function findingView({ severity, members, text, remedy }) {
  return el("p", `notice ${severities[severity].tone}`,
    el("b", "", members.length > 0 ? `${names(members)}: ` : ""), text, " ", el("span", "quiet remedy", remedy));
}

/** @param {Answers["doctor"]} answer @returns {HTMLElement[]} */
export function checksView({ findings }) {
  const order = Object.keys(severities);
  return [table("findings", [
    { title: "Result", cell: (f) => el("span", `badge ${severities[f.severity].tone}`, severities[f.severity].word) },
    { title: "Check", cell: (f) => f.check },
    { title: "On", kind: "name", cell: (f) => names(f.members) },
    { title: "Finding", kind: "name", cell: (f) => f.text },
    { title: "What to do", kind: "name", cell: (f) => f.remedy },
  ], findings.toSorted((a, b) => order.indexOf(a.severity) - order.indexOf(b.severity)), (f) => `${f.check} ${f.kind} ${f.subject}`, "Nothing was checked.")];
}
