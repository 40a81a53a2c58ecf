// Is it helping? The totals of a period, and its charts.

import { el, plot, svg, tile } from "./dom.js";
import { bytes, clock, duration, percent, rate } from "./format.js";

/**
 * @import {Sample} from "./api.js"
 * @typedef {{start: number, end: number, seconds: number, hit: number, served: number, fetched: number, missing: number,
 *   lowest?: number, highest?: number}} Span
 * @typedef {{name: string, tone: string, value: (span: Span) => number, ranged?: boolean}} Series A value is NaN where there is none.
 */

/** @param {Sample[]} samples At least one, in order. @returns {Span} */
function spanOf(...samples) {
  /** @param {keyof Sample["traffic"]} field */
  const sum = (field) => samples.reduce((total, s) => total + Number(s.traffic[field]), 0);
  const start = Date.parse(samples[0].start);
  const end = Date.parse(samples[samples.length - 1].end);
  return {
    start, end, seconds: (end - start) / 1000,
    hit: sum("hitBytes"), served: sum("hitBytes") + sum("originBytes"), fetched: sum("originFetchedBytes"),
    missing: Math.max(...samples.map((s) => s.missingNodes)),
  };
}

/** @param {Sample[]} samples @returns {HTMLElement[]} */
export function trafficTiles(samples) {
  if (samples.length === 0) return ["Hit rate", "Served", "Fetched from the origin"].map((title) => tile(title, "–", "no sample yet"));
  const all = spanOf(...samples);
  const period = `in the last ${duration(Math.round(all.seconds))}`;
  return [
    tile("Hit rate", percent(all.hit / all.served), `${bytes(all.hit)} from the cache`),
    tile("Served", rate(all.served / all.seconds), `${bytes(all.served)} ${period}`),
    tile("Fetched from the origin", rate(all.fetched / all.seconds), `${bytes(all.fetched)} ${period}`),
  ];
}

/** @param {Sample[]} samples @param {number} periodSeconds @returns {HTMLElement[]} */
export function trafficCharts(samples, periodSeconds) {
  if (samples.length === 0) return [el("p", "quiet", "The router takes a sample every 5 seconds, and has none yet.")];
  const spans = samples.map((s) => ({ ...spanOf(s), lowest: s.lowestHitRate, highest: s.highestHitRate }));
  const { seconds } = spanOf(...samples);
  const peak = Math.max(1024, ...spans.map((s) => Math.max(s.served, s.fetched) / s.seconds));
  const charts = el("div", "columns",
    chart(spans, 1, percent, [{ name: "Hit rate", tone: "hit", value: (s) => s.hit / s.served, ranged: true }]),
    chart(spans, 2 ** Math.ceil(Math.log2(peak)), rate, [
      { name: "Served", tone: "hit", value: (s) => s.served / s.seconds },
      { name: "Fetched from the origin", tone: "miss", value: (s) => s.fetched / s.seconds },
    ]));
  if (seconds >= 0.95 * periodSeconds) return [charts];
  return [charts, el("p", "quiet as-of", `The charts cover ${duration(Math.round(seconds))}, since this router's start.`)];
}

/**
 * @param {Span[]} spans
 * @param {number} top The value at the top of the chart.
 * @param {(value: number) => string} format
 * @param {Series[]} series
 * @returns {HTMLElement}
 */
function chart(spans, top, format, series) {
  const { start } = spans[0];
  const { end } = spans[spans.length - 1];
  /** @param {number} time */
  const x = (time) => (100 * (time - start)) / (end - start);
  const shapes = [];

  // A step of several samples also shows the range of their hit rates, which its mean would hide.
  const ranges = series.some((s) => s.ranged) ? spans.filter(({ lowest = 0, highest = 0 }) => lowest < highest) : [];
  shapes.push(svg("path", {
    class: "range peer",
    d: ranges.map(({ start, end, lowest = 0, highest = 0 }) => `M${x(start)} ${100 - 100 * lowest}V${100 - 100 * highest}H${x(end)}V${100 - 100 * lowest}Z`).join(""),
  }));
  for (const { tone, value } of series) {
    let area = "";
    let line = "";
    spans.forEach((span, i) => {
      const y = 100 - (100 * value(span)) / top;
      if (Number.isNaN(y)) return;
      area += `M${x(span.start)} 100V${y}H${x(span.end)}V100Z`;
      line += `${i === 0 || Number.isNaN(value(spans[i - 1])) ? "M" : "L"}${x(span.start)} ${y}H${x(span.end)}`;
    });
    shapes.push(svg("path", { class: `area ${tone}`, d: area }), svg("path", { class: `line ${tone}`, d: line }));
  }
  const gaps = spans.filter((span) => span.missing > 0);
  shapes.push(svg("path", { class: "gap", d: gaps.map((span) => `M${x(span.start)} 102.5H${x(span.end)}`).join("") }));
  for (const span of spans) {
    const readout = [clock(span.end), ...series.map((s) => `${s.name}: ${format(s.value(span))}`), `Nodes missing: ${span.missing}`];
    shapes.push(svg("rect", { class: "column", x: `${x(span.start)}`, width: `${x(span.end) - x(span.start)}`, height: "100" },
      svg("title", {}, readout.join("\n"))));
  }

  const keys = series.map((s) => el("span", `key ${s.tone}`, s.name));
  if (ranges.length > 0) keys.push(el("span", "key peer", "Its range within a step"));
  if (gaps.length > 0) keys.push(el("span", "key bad", "A node was missing"));
  return el("figure", "", el("figcaption", "", ...keys),
    plot("", series.map((s) => s.name).join(", "), [top, top / 2, 0].map(format), [start, (start + end) / 2, end].map(clock), ...shapes));
}
