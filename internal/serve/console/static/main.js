// Keeps the page current: it asks for what the URL calls for, and draws the latest answers.

import { get, isSendable, switchToken, token } from "./api.js";
import { byId, el, fill, link, tile } from "./dom.js";
import { Feed } from "./feed.js";
import { clock, names } from "./format.js";
import { checksView, findingView, standing } from "./health.js";
import { locationView } from "./locate.js";
import { nodeCounts, nodesView, spaceTile } from "./nodes.js";
import { clientsView, explanation, maxQueries, queriesView, slowReadsView } from "./reads.js";
import { savingsView } from "./savings.js";
import { adviceView, tablesView } from "./tables.js";
import { trafficCharts, trafficTiles } from "./traffic.js";
import { chosen, followURL } from "./url.js";

/**
 * @import {Answers, Merged, Refusal} from "./api.js"
 * @typedef {() => Record<string, string> | null} Parameters
 */

const page = () => (chosen("page") === "savings" ? "savings" : "overview");
const periodSeconds = () => [3600, 21600].find((s) => `${s}` === chosen("period")) ?? 300;
const reportParameters = () =>
  Object.fromEntries(["since", "priceGib", "priceGet", "priceList"].filter(chosen).map((name) => [name, chosen(name)]));

/** @type {{review: () => void, refresh: () => unknown, failure?: Refusal}[]} */
const feeds = [];

/**
 * @template {keyof Answers} Route
 * @param {string} onPage The page that shows it, or "" for all.
 * @param {Route} route
 * @param {number} everySeconds
 * @param {Parameters} [parameters]
 * @returns {Feed<Route>}
 */
function follow(onPage, route, everySeconds, parameters = () => ({})) {
  const feed = new Feed(route, everySeconds, () => (!onPage || page() === onPage ? parameters() : null), draw);
  feeds.push(feed);
  return feed;
}

// The routes that cost the nodes or the origins more are asked less often.
const overview = follow("", "overview", 3);
const traffic = follow("overview", "history", 5, () => ({ window: `${periodSeconds()}s` }));
const tables = follow("overview", "top/tables", 5);
const clients = follow("overview", "top/clients", 10);
const queries = follow("overview", "queries", 10, () => ({ limit: `${maxQueries}` }));
const slowReads = follow("overview", "slow-reads", 10);
const shadow = follow("overview", "shadow", 30);
const query = follow("overview", "queries/", 5, () => (chosen("query") ? { id: chosen("query") } : null));
const file = follow("overview", "locate", 10, () => (chosen("file") ? { path: chosen("file") } : null));
const checks = follow("overview", "doctor", 30, () => (chosen("checks") ? {} : null));
const advice = follow("overview", "advice", 30, () => (chosen("advice") ? {} : null));
const report = follow("savings", "report", 30, reportParameters);

/** @param {string} selector @param {boolean} shown */
function show(selector, shown) {
  document.querySelectorAll(selector).forEach((e) => e.toggleAttribute("hidden", !shown));
}

function draw() {
  const signedOut = feeds.some((feed) => feed.failure?.status === 401);
  const limited = overview.failure?.status === 403;
  show("#sign-in", signedOut || (limited && !token()));
  show("#sign-out", !signedOut && token() !== "");
  show("#limited", limited && token() !== "");
  show("#problems, #health, #updated", !signedOut);
  show("[data-signed-in]", !signedOut && (limited || overview.answer !== undefined));
  show("[data-cluster]", !limited);
  show("#overview-page", page() === "overview");
  show("#savings-page", page() === "savings");

  fill("links",
    ...(limited ? [] : [link("Nodes", { page: "" }, "nodes-section")]),
    link("Tables", { page: "" }, "tables-section"), link("Queries", { page: "" }, "queries-section"), link("Find a file", { page: "" }, "locate-section"),
    ...(limited ? [] : [link("Savings", { page: "savings" }, "top")]));
  drawHealth();
  drawOverview();
  drawPanel("savings", report, savingsView);
  for (const input of byId("report-form", HTMLElement).querySelectorAll("input[type=number]")) {
    const price = /** @type {"priceGib" | "priceGet" | "priceList"} */ (input.getAttribute("name"));
    if (report.answer && !chosen(price)) input.setAttribute("placeholder", `${report.answer[price]}`);
  }
}

/** @param {string[]} ids @returns {HTMLElement[]} A notice, if there are any. */
function missingNote(ids) {
  return ids.length > 0 ? [el("p", "notice warn", `No answer from ${names(ids)}. The figures leave ${ids.length > 1 ? "them" : "it"} out.`)] : [];
}

function drawHealth() {
  const current = overview.failure ? undefined : overview.answer;
  const { tone, sign, summary } = standing(current?.verdict);
  document.title = `${sign} ${summary} · lakecache`;
  document.body.classList.toggle("stale", overview.answer !== undefined && !current);
  fill("health", Object.assign(link(`${sign} ${summary}`, {}, "top"), { className: `badge ${tone}` }));
  fill("updated", overview.answer ? `Updated ${clock(overview.time)}` : "");

  // The shadow report is asked too seldom to say who is missing now.
  const figures = [tables, clients, queries, slowReads];
  const missing = new Set([overview, ...figures].flatMap((feed) => feed.answer?.missing ?? []));
  const failures = new Set([overview, traffic, ...figures].flatMap(({ failure }) => (failure && !failure.final ? [failure.message] : [])));
  fill("problems",
    ...[...failures].map((why) => el("p", "notice bad", `${why} Figures may be out of date. Trying again.`)),
    ...(current?.verdict?.findings ?? []).map(findingView),
    ...missingNote([...missing].sort()));
  if (overview.answer) {
    fill("summary", tile("Health", summary, current ? nodeCounts(current) : `since ${clock(overview.time)}`, `words ${tone}`),
      ...trafficTiles(traffic.answer?.samples ?? []), spaceTile(overview.answer));
    fill("nodes", ...nodesView(overview.answer, current !== undefined));
  }
}

function drawOverview() {
  if (traffic.answer) fill("traffic", ...trafficCharts(traffic.answer.samples, periodSeconds()));
  if (tables.answer) fill("tables", tablesView(tables.answer.rows, overview.answer, shadow.answer));
  if (queries.answer) fill("queries", queriesView(queries.answer.rows));
  if (clients.answer) fill("clients", clientsView(clients.answer.rows));
  if (slowReads.answer) fill("slow-reads", slowReadsView(slowReads.answer.reads));
  drawPanel("query", query, (answer) => [explanation(answer.figures)]);
  drawPanel("location", file, locationView);
  drawPanel("checks", checks, checksView);
  drawPanel("advice", advice, adviceView);
  show("#copy", advice.answer !== undefined);
}

/**
 * Shows the answer to something that the reader has asked, and how old it is.
 * @template {keyof Answers} Route
 * @param {string} id
 * @param {Feed<Route>} feed
 * @param {(answer: Answers[Route]) => HTMLElement[]} view
 */
function drawPanel(id, { wanted, answer, failure, time }, view) {
  /** @type {HTMLElement[]} */
  const parts = failure ? [el("p", "notice warn", failure.message)] : [];
  if (answer) {
    parts.push(...view(answer), ...missingNote(/** @type {Partial<Merged>} */ (answer).missing ?? []),
      el("p", "quiet as-of", `As of ${clock(time)}${failure ? ", and out of date" : ""}`));
  } else if (wanted && !failure) {
    parts.push(el("p", "quiet", "Asking…"));
  }
  fill(id, ...parts);
}

/** @param {SubmitEvent} event */
function signIn(event) {
  event.preventDefault();
  const value = byId("token", HTMLInputElement).value.trim();
  if (isSendable(value)) switchToken(value);
  else fill("sign-in-reason", el("span", "toned bad", "That token is too long, or holds a control character. Copy it again."));
}

/** The clipboard's own API is not given to pages without TLS. */
function copyAdvice() {
  getSelection()?.selectAllChildren(byId("policy", HTMLElement));
  fill("copy", document.execCommand("copy") ? "Copied" : "Press Ctrl+C");
  setTimeout(() => fill("copy", "Copy"), 3000);
}

async function downloadReport() {
  try {
    const { csv } = await get("report/export", reportParameters());
    const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
    Object.assign(el("a", ""), { href, download: "lakecache-report.csv" }).click();
    URL.revokeObjectURL(href);
  } catch (refusal) {
    report.failure = /** @type {Refusal} */ (refusal);
    draw();
  }
}

byId("sign-in", HTMLFormElement).onsubmit = signIn;
byId("sign-out", HTMLElement).onclick = () => switchToken("");
byId("copy", HTMLElement).onclick = copyAdvice;
byId("download", HTMLElement).onclick = downloadReport;
fill("sign-in-reason", token() ? el("span", "toned bad", "The router doesn't accept that token.") : "This cluster needs a token.");
document.addEventListener("visibilitychange", () => feeds.forEach((feed) => feed.refresh()));
// Asking the same again changes no URL.
byId("query-form", HTMLElement).addEventListener("submit", () => query.refresh());
byId("locate-form", HTMLElement).addEventListener("submit", () => file.refresh());
byId("report-form", HTMLElement).addEventListener("submit", () => report.refresh());
followURL(() => {
  feeds.forEach((feed) => feed.review());
  draw();
});
