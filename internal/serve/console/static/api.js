// The router's JSON routes, and the token that goes with each call. The types are the parts of the
// messages in api/*.proto that the page uses.

/**
 * @typedef {string} Int64 A number in a string.
 * @typedef {string} Duration Seconds, as in "1.5s".
 * @typedef {{missing: string[]}} Merged An answer summed over nodes, which names those it lacks.
 *
 * @typedef {{cacheBytes: Int64, peerBytes: Int64, originBytes: Int64}} Served
 * @typedef {Served & {originFetchedBytes: Int64, missBytes: Record<string, Int64>}} Reads
 * @typedef {Reads & {reads: Int64, elapsed?: Duration, peerTime?: Duration, originTime?: Duration, checkTime?: Duration,
 *   clientRequests: Record<string, Int64>, originRequests: Record<string, Int64>, staleAnswers: Int64}} Tally
 * @typedef {{name: string, client: string, tally: Tally, errors: Int64, last?: string}} Figures
 * @typedef {{node: string, path: string, length: Int64, queryId: string, ended: string, tally: Tally}} SlowRead
 *
 * @typedef {{usedBytes: Int64, capacityBytes: Int64}} Space
 * @typedef {Served & Space & {originFetchedBytes: Int64}} Status
 * @typedef {{member: {id: string, host: string}, health: string, share: number, status?: Status, goneSince?: string}} CacheNode
 * @typedef {{scope: string, usedBytes: Int64, fullestNode: string, fullestNodeBytes: Int64, quotaBytes?: Int64, nodeQuotaBytes?: Int64}} Scope
 * @typedef {{check: string, kind: string, subject: string, severity: string, text: string, members: string[], remedy: string}} Finding
 * @typedef {{severity: string, summary: string, findings: Finding[]}} Verdict
 * @typedef {Merged & {nodes: CacheNode[], left: CacheNode[], scopes: Scope[], totals: Space, verdict?: Verdict}} Overview
 *
 * @typedef {{hitBytes: Int64, originBytes: Int64, originFetchedBytes: Int64}} Traffic
 * @typedef {{start: string, end: string, traffic: Traffic, missingNodes: number, lowestHitRate?: number, highestHitRate?: number}} Sample
 * @typedef {{scope: string, readBytes: Int64, workingSetBytes: Int64, hitBytes: Int64[]}} ShadowTable
 * @typedef {Merged & {nodes: number, capacityBytes: Int64, tables: ShadowTable[], curveSizeBytes: Int64[]}} Shadow
 * @typedef {{id: string, bytes: Int64, replicaBytes: Int64}} Holder
 * @typedef {{offset: Int64, length: Int64, preferred: string[], holders: Holder[]}} Section
 *
 * @typedef {{name: string, servedBytes: Int64, hitBytes: Int64, fetchedBytes: Int64, savedBytes: Int64, heldBytes: Int64,
 *   requests: Int64, originRequests: Int64, savedRequests: Int64, savedMoney: number}} SavingsRow
 * @typedef {{from: string, priceGib: number, priceGet: number, priceList: number, unknown: {id: string, reason: string}[],
 *   total: SavingsRow, tables: SavingsRow[], keys: SavingsRow[], leastEarning: SavingsRow[],
 *   sizes: {factor: number, capacityBytes: Int64, hitRate: number}[], sizesWindow?: Duration}} Report
 *
 * @typedef {{
 *   "overview": Overview,
 *   "doctor": Merged & {findings: Finding[]},
 *   "history": {samples: Sample[]},
 *   "shadow": Shadow,
 *   "advice": Merged & {policy: string, hitRate: number, admitAllHitRate: number},
 *   "top/tables": Merged & {rows: Figures[]},
 *   "top/clients": Merged & {rows: Figures[]},
 *   "queries": Merged & {rows: Figures[]},
 *   "queries/": Merged & {figures: Figures},
 *   "slow-reads": Merged & {reads: SlowRead[]},
 *   "locate": Merged & {path: string, version: {length: Int64}, sections: Section[]},
 *   "report": Report,
 *   "report/export": {csv: string},
 * }} Answers
 */

const tokenKey = "lakecache-token";
const maxTokenLength = 4096;
const timeoutMs = 60_000;

/** What to say of each kind of failure of a file, whose own messages are written for logs. @type {Record<string, string>} */
const meanings = {
  NOT_FOUND: "The origin has no such file. Check the spelling, and the letter case.",
  UNKNOWN_MOUNT: "No mount has that path. Give it as mount/key, or as an origin URI under a mount.",
  IS_FOLDER: "That is a folder. Give the path of a file in it.",
  INVALID: "That is not the path of a file. Give it as mount/key, with no empty, . or .. parts.",
  DENIED: "This token may not read that file, or the origin doesn't let the cache read it.",
  UNSUPPORTED: "lakecache can't read that kind of file.",
  ORIGIN_UNAVAILABLE: "The origin is failing, and no node holds the file.",
  DEADLINE_EXCEEDED: "The origin didn't answer in time, and no node holds the file.",
};

/** A call that has failed. Its message is a sentence. */
export class Refusal extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, "."));
    this.status = status;
    /** Whether the same token would only get it again. */
    this.final = status === 401 || status === 403;
  }
}

/** @param {string} value @returns {boolean} Whether a header can carry it. */
export function isSendable(value) {
  return value.length <= maxTokenLength && !/\p{Cc}/u.test(value);
}

/** @returns {string} */
export function token() {
  const value = sessionStorage.getItem(tokenKey) ?? "";
  return isSendable(value) ? value : "";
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
 * @returns {Promise<Answers[Route]>} It fails only with a Refusal.
 */
export async function get(route, parameters) {
  // A header holds bytes, and a secret may be any text.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token()));
  const response = await fetch(`v1/${route}?${new URLSearchParams(parameters)}`, {
    headers: bytes ? { Authorization: `Bearer ${bytes}` } : {},
    signal: AbortSignal.timeout(timeoutMs),
  }).catch(() => undefined);
  const body = await response?.json().catch(() => undefined); // a proxy's error page isn't JSON
  if (response?.ok && body) return body;
  const meaning = route === "locate" ? meanings[body?.details?.[0]?.reason] : undefined;
  throw new Refusal(response?.status ?? 0, meaning ?? body?.message?.replace(/^invalid request: /, "") ?? "the router doesn't answer");
}
