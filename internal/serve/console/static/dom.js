// The parts that every view is made of. A string only ever enters the page as text.

import { inUse, patchChildren } from "./patch.js";
import { chosen, urlWith } from "./url.js";

/** @typedef {Element | string} Child */

/**
 * Spells out the characters that would be invisible, or would reorder the text around them.
 * @param {Child} child
 * @returns {Child}
 */
function visible(child) {
  if (typeof child !== "string") return child;
  return child.replace(/(?!\n)[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.map(visible));
  return element;
}

/** @param {string} tag @param {Record<string, string>} attributes @param {...Child} children @returns {Element} */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.map(visible));
  return element;
}

/** @template {HTMLElement} T @param {string} id @param {new () => T} type @returns {T} */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
  return element;
}

/** Brings an element's content up to date. @param {string} id @param {...Child} children */
export function fill(id, ...children) {
  patchChildren(byId(id, HTMLElement), el("div", "", ...children));
}

/** @param {Child} label @param {Record<string, string>} choices @param {string} [section] Where to scroll. @returns {HTMLAnchorElement} */
export function link(label, choices, section) {
  return Object.assign(el("a", "", label), { href: urlWith(choices, section) });
}

/** @param {string} title @param {string} value @param {string} note @param {string} [tone] @returns {HTMLElement} */
export function tile(title, value, note, tone = "") {
  return el("div", "card", el("p", "quiet", title), el("strong", tone, value), el("p", "quiet", note));
}

/**
 * Returns shapes in a square of 100 by 100, stretched between two axes.
 * @param {string} className
 * @param {string} name
 * @param {string[]} yLabels From the top, evenly spaced.
 * @param {string[]} xLabels From the left, evenly spaced.
 * @param {...Element} shapes
 * @returns {HTMLElement}
 */
export function plot(className, name, yLabels, xLabels, ...shapes) {
  const grid = yLabels.map((_, i) => `M0 ${(100 * i) / (yLabels.length - 1)}H100`).join("");
  return el("div", `chart ${className}`,
    el("div", "y-axis", ...yLabels.map((label) => el("span", "", label))),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": name },
      svg("path", { class: "grid", d: `${grid}M0 0V100` }), ...shapes),
    el("div", "x-axis", ...xLabels.map((label) => el("span", "", label))));
}

/** @param {[tone: string, share: number][]} parts @param {...Child} label @returns {HTMLElement} */
export function gauge(parts, ...label) {
  const bar = el("span", "bar");
  for (const [tone, share] of parts) {
    bar.appendChild(el("span", tone)).style.width = `${100 * Math.min(share || 0, 1)}%`;
  }
  return el("span", "gauge", bar, ...label);
}

/**
 * @template Row
 * @typedef {{title: string, kind?: "name" | "number", hint?: string, cell: (row: Row) => Child}} Column
 */

const firstRows = 10;

/**
 * Returns a table of the first rows, with a link for the rest. A row that the reader is on stays in view.
 * @template Row
 * @param {string} noun What the rows are, which also tells this table from the others.
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf What tells a row from the others.
 * @param {string} ifEmpty
 * @param {number} [limit] The most rows that the router gives, if there may be more.
 * @returns {HTMLElement}
 */
export function table(noun, columns, rows, keyOf, ifEmpty, limit = Infinity) {
  if (rows.length === 0) return el("p", "quiet", ifEmpty);
  const choice = `all-${noun.replaceAll(" ", "-")}`;
  const isOpen = chosen(choice) !== "";
  const used = [...document.querySelectorAll(`[data-key="${noun}"] tr`)].filter(inUse).map((tr) => tr.getAttribute("data-key"));
  const lines = rows.filter((row, i) => isOpen || i < firstRows || used.includes(keyOf(row))).map((row) => {
    const line = el("tr", "", ...columns.map((c) => el("td", c.kind ?? "", c.cell(row))));
    line.dataset.key = keyOf(row);
    return line;
  });
  const head = el("tr", "", ...columns.map((c) => Object.assign(el("th", c.kind ?? "", c.title), { title: c.hint ?? "" })));
  const whole = el("div", "", el("div", "scroll", el("table", "", el("thead", "", head), el("tbody", "", ...lines))));
  whole.dataset.key = noun;
  if (rows.length > firstRows) {
    const label = isOpen ? "Show fewer" : `Show ${rows.length < limit ? "all" : "the latest"} ${rows.length} ${noun.split(" ").at(-1)}`;
    whole.append(Object.assign(link(label, { [choice]: isOpen ? "" : "yes" }), { className: "more" }));
  }
  return whole;
}
