// Keeps the page current. Each route is asked on its own, so a slow one holds up no other.

import { Refusal, get, switchToken, token } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { clock, names } from "./format.js";
import { locationView } from "./locate.js";
import { checksView, diskProblems, healthTile, nodesView, spaceTile } from "./nodes.js";
import { clientsView, explanation, queriesView, slowReadsView } from "./reads.js";
import { adviceView, tablesView } from "./tables.js";
import { trafficCharts, trafficTiles } from "./traffic.js";

/** @import {Answers} from "./api.js" */

const period = byId("window", HTMLSelectElement);

/** The latest answer of each route that is followed. @type {Partial<Answers>} */
const latest = {};
/** Why the latest call failed, by route. @type {Map<string, string>} */
const failures = new Map();
/** The routes that the token may not call. @type {Set<string>} */
const forbidden = new Set();
let signedOut = false;

function draw() {
  const { overview, history, shadow, queries, "top/tables": tables, "top/clients": clients, "slow-reads": slow } = latest;
  const limited = forbidden.has("overview");
  const signedIn = !signedOut && (limited || overview !== undefined);
  /** @param {string} selector @param {boolean} shown */
  const show = (selector, shown) => document.querySelectorAll(selector).forEach((e) => e.toggleAttribute("hidden", !shown));
  show("#sign-in", signedOut || (limited && !token()));
  show("#sign-out", signedIn && token() !== "");
  show("#limited", limited && token() !== "");
  show("#problems, #updated", !signedOut);
  show("[data-signed-in]", signedIn);
  show("[data-cluster]", !limited);

  fill("problems", ...problems().map((text) => el("p", "notice bad", text)));
  if (overview) {
    fill("summary", healthTile(overview), ...trafficTiles(history?.samples ?? []), spaceTile(overview));
    fill("nodes", ...nodesView(overview));
  }
  if (history) fill("traffic", ...trafficCharts(history.samples));
  if (tables) fill("tables", tablesView(tables.rows, overview, shadow));
  if (queries) fill("queries", queriesView(queries.rows));
  if (clients) fill("clients", clientsView(clients.rows));
  if (slow) fill("slow-reads", slowReadsView(slow.reads));
}

/** @param {string[]} ids @returns {string[]} A sentence, if there are any. */
function missingNote(ids) {
  return ids.length > 0 ? [`No answer from ${names(ids)}. The figures leave ${ids.length > 1 ? "them" : "it"} out.`] : [];
}

/** @returns {string[]} */
function problems() {
  // The shadow report is asked too seldom to say who is missing now.
  const answers = [latest.overview, latest.queries, latest["top/tables"], latest["top/clients"], latest["slow-reads"]];
  const missing = new Set(answers.flatMap((a) => a?.missing ?? []));
  return [
    ...[...new Set(failures.values())].map((why) => `Figures may be out of date: ${why}. Trying again.`),
    ...missingNote([...missing].sort()),
    ...diskProblems(latest.overview),
  ];
}

/** @param {unknown} error @returns {string} */
function describe(error) {
  return error instanceof Refusal ? error.message : "the router doesn't answer";
}

/**
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {() => Record<string, string>} parameters
 */
async function refresh(route, parameters) {
  try {
    const asked = parameters();
    const answer = await get(route, asked);
    if (JSON.stringify(asked) === JSON.stringify(parameters())) latest[route] = answer;
    failures.delete(route);
    fill("updated", `Updated ${clock(Date.now())}`);
  } catch (error) {
    const status = error instanceof Refusal ? error.status : 0;
    failures.delete(route);
    if (status === 401) signedOut = true;
    else if (status === 403) forbidden.add(route);
    else failures.set(route, describe(error));
  }
}

/**
 * Asks a route again and again, until it refuses the token. It rests while the tab is hidden, and
 * while the reader has text selected.
 * @param {keyof Answers} route
 * @param {number} everySeconds
 * @param {() => Record<string, string>} [parameters]
 */
async function follow(route, everySeconds, parameters = () => ({})) {
  while (!signedOut && !forbidden.has(route)) {
    const resting = document.hidden || getSelection()?.isCollapsed === false;
    if (!resting) await refresh(route, parameters).then(draw);
    await new Promise((wake) => setTimeout(wake, resting ? 250 : 1000 * everySeconds));
  }
}

/** The latest question put by the reader, by the element that shows its answer. @type {Map<string, unknown>} */
const questions = new Map();

/**
 * Shows the answer to something that the reader has asked, unless they have asked again since.
 * @template {import("./api.js").Merged} Answer
 * @param {string} id
 * @param {Promise<Answer>} question
 * @param {(answer: Answer) => HTMLElement[]} view
 */
async function answer(id, question, view) {
  questions.set(id, question);
  fill(id, el("p", "quiet", "Asking…"));
  const content = await question.then(
    (a) => [...view(a), ...missingNote(a.missing).map((text) => el("p", "notice warn", text))],
    (error) => [el("p", "notice warn", describe(error))]);
  if (questions.get(id) === question) fill(id, ...content);
}

/** @param {string} inputId @param {(value: string) => void} act */
function onEnter(inputId, act) {
  const input = byId(inputId, HTMLInputElement);
  input.form?.addEventListener("submit", (event) => {
    event.preventDefault();
    act(input.value.trim());
  });
}

const historyParameters = () => ({ window: period.value });
const adviceBox = byId("advice-box", HTMLDetailsElement);
const checksBox = byId("checks-box", HTMLDetailsElement);

onEnter("token", switchToken);
onEnter("query-id", (id) => answer("query", get("queries/", { id }), (a) => [explanation(a.figures)]));
onEnter("path", (path) => answer("location", get("locate", { path }), locationView));
adviceBox.ontoggle = () => adviceBox.open && answer("advice", get("advice"), adviceView);
checksBox.ontoggle = () => checksBox.open && answer("checks", get("doctor"), checksView);
period.onchange = () => refresh("history", historyParameters).then(draw);
byId("sign-out", HTMLElement).onclick = () => switchToken("");
byId("nodes-filter", HTMLElement).oninput = draw;
byId("tables-filter", HTMLElement).oninput = draw;
fill("sign-in-reason", token() ? el("span", "toned bad", "The router doesn't accept that token.") : "This cluster needs a token.");

// The routes that cost the nodes more are asked less often.
follow("overview", 5);
follow("history", 5, historyParameters);
follow("top/tables", 10);
follow("top/clients", 10);
follow("queries", 10);
follow("slow-reads", 10);
follow("shadow", 30);
