// The parts that every view is made of. A string only ever enters the page as text.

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

/** What each part of the page was last given. @type {Map<string, Element>} */
const filled = new Map();

/**
 * Replaces an element's content if it has changed, keeping the reader's focus and scroll.
 * @param {string} id
 * @param {...Child} children
 */
export function fill(id, ...children) {
  const target = byId(id, HTMLElement);
  const next = el("div", "", ...children);
  if (filled.get(id)?.isEqualNode(next)) return;
  filled.set(id, /** @type {Element} */ (next.cloneNode(true)));

  const focused = [...target.querySelectorAll("button")].findIndex((button) => button === document.activeElement);
  const scrolled = target.querySelector(".scroll")?.scrollLeft;
  target.replaceChildren(...next.childNodes);
  target.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
  if (scrolled) target.querySelector(".scroll")?.scrollTo(scrolled, 0);
}

/**
 * Returns a button that puts a value in one of the page's inputs, as if it had been typed and entered.
 * @param {string} inputId
 * @param {string} value
 * @param {Child} [label]
 * @returns {HTMLButtonElement}
 */
export function enter(inputId, value, label = value) {
  const button = el("button", "link", label);
  button.onclick = () => {
    const input = byId(inputId, HTMLInputElement);
    input.value = value;
    input.dispatchEvent(new Event("input"));
    input.form?.requestSubmit();
    input.closest("section")?.scrollIntoView();
  };
  return button;
}

/** @param {string} inputId @returns {(text: string) => boolean} */
export function filterOf(inputId) {
  const wanted = byId(inputId, HTMLInputElement).value.trim().toLowerCase();
  return (text) => text.toLowerCase().includes(wanted);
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

/** The tables that the reader has opened in full. @type {Set<string>} */
const opened = new Set();

/**
 * Returns a table of the first rows, with a button for the rest.
 * @template Row
 * @param {string} noun What the rows are, which also tells this table from the others.
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {string} ifEmpty
 * @returns {HTMLElement}
 */
export function table(noun, columns, rows, ifEmpty) {
  if (rows.length === 0) return el("p", "quiet", ifEmpty);
  const head = el("tr", "", ...columns.map((c) => Object.assign(el("th", c.kind ?? "", c.title), { title: c.hint ?? "" })));
  const body = el("tbody", "");
  const more = Object.assign(el("button", "link more"), { hidden: rows.length <= firstRows });
  const draw = () => {
    const shown = opened.has(noun) ? rows : rows.slice(0, firstRows);
    body.replaceChildren(...shown.map((row) => el("tr", "", ...columns.map((c) => el("td", c.kind ?? "", c.cell(row))))));
    more.textContent = opened.has(noun) ? "Show fewer" : `Show all ${rows.length} ${noun}`;
  };
  more.onclick = () => {
    if (!opened.delete(noun)) opened.add(noun);
    draw();
  };
  draw();
  return el("div", "", el("div", "scroll", el("table", "", el("thead", "", head), body)), more);
}
