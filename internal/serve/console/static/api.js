// The router's JSON routes, and the token that goes with each call. The types are the parts of the
// messages in api/*.proto that the page uses.

/**
 * @typedef {string} Int64 A number in a string.
 * @typedef {string} Duration Seconds, as in "1.5s".
 * @typedef {{missing: string[]}} Merged An answer summed over nodes, which names those it lacks.
 *
 * @typedef {{cacheBytes: Int64, peerBytes: Int64, originBytes: Int64}} Served
 * @typedef {Served & {reads: Int64, originFetchedBytes: Int64, missBytes: Record<string, Int64>,
 *   elapsed?: Duration, peerTime?: Duration, originTime?: Duration, checkTime?: Duration,
 *   clientRequests: Record<string, Int64>, originRequests: Record<string, Int64>, staleAnswers: Int64}} Tally
 * @typedef {{name: string, client: string, tally: Tally, errors: Int64, last?: string}} Figures
 * @typedef {{node: string, path: string, length: Int64, queryId: string, ended: string, tally: Tally}} SlowRead
 *
 * @typedef {{usedBytes: Int64, capacityBytes: Int64}} Space
 * @typedef {Served & Space & {originFetchedBytes: Int64, version: string, disks: {dir: string, fault: string}[]}} Status
 * @typedef {{member: {id: string, host: string}, health: string, share: number, status?: Status}} CacheNode
 * @typedef {{scope: string, usedBytes: Int64, fullestNodeBytes: Int64, quotaBytes?: Int64, nodeQuotaBytes?: Int64}} Scope
 * @typedef {Merged & {nodes: CacheNode[], scopes: Scope[], totals: Space}} Overview
 *
 * @typedef {{hitBytes: Int64, originBytes: Int64, originFetchedBytes: Int64}} Traffic
 * @typedef {{start: string, end: string, traffic: Traffic, missingNodes: number}} Sample
 * @typedef {{scope: string, readBytes: Int64, workingSetBytes: Int64, hitBytes: Int64[]}} ShadowTable
 * @typedef {Merged & {nodes: number, capacityBytes: Int64, tables: ShadowTable[], curveSizeBytes: Int64[]}} Shadow
 * @typedef {{id: string, bytes: Int64, replicaBytes: Int64}} Holder
 * @typedef {{offset: Int64, length: Int64, preferred: string[], holders: Holder[]}} Section
 *
 * @typedef {{
 *   "overview": Overview,
 *   "doctor": Merged & {findings: {check: string, severity: string, text: string, members: string[], remedy: string}[]},
 *   "history": {samples: Sample[]},
 *   "shadow": Shadow,
 *   "advice": Merged & {policy: string, hitRate: number, admitAllHitRate: number},
 *   "top/tables": Merged & {rows: Figures[]},
 *   "top/clients": Merged & {rows: Figures[]},
 *   "queries": Merged & {rows: Figures[]},
 *   "queries/": Merged & {figures: Figures},
 *   "slow-reads": Merged & {reads: SlowRead[]},
 *   "locate": Merged & {path: string, version: {length: Int64}, sections: Section[]},
 * }} Answers
 */

const tokenKey = "lakecache-token";
const timeoutMs = 15_000;

/** An answer other than 200. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @returns {string} */
export function token() {
  return sessionStorage.getItem(tokenKey) ?? "";
}

/**
 * Starts the page again with another token, so that nothing shown to the last one stays.
 * @param {string} value
 */
export function switchToken(value) {
  sessionStorage.setItem(tokenKey, value);
  location.reload();
}

/**
 * @template {keyof Answers} Route
 * @param {Route} route
 * @param {Record<string, string>} [parameters]
 * @returns {Promise<Answers[Route]>}
 */
export async function get(route, parameters) {
  // A header holds bytes, and a secret may be any text.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token()));
  const response = await fetch(`v1/${route}?${new URLSearchParams(parameters)}`, {
    headers: bytes ? { Authorization: `Bearer ${bytes}` } : {},
    signal: AbortSignal.timeout(timeoutMs),
  });
  if (!response.ok) {
    const body = await response.json().catch(() => ({})); // a proxy's error page isn't JSON
    throw new Refusal(response.status, body.message ?? `status ${response.status}`);
  }
  return response.json();
}
