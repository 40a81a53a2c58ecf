// A feed asks one route again and again. Each goes on by itself, so a slow one holds up no other.

import { Refusal, get } from "./api.js";

/** @import {Answers} from "./api.js" */

/** A call that takes this long counts as failed until it ends, so that a hung router leaves nothing looking current. */
const overdueMs = 7_000;

/** @template {keyof Answers} Route */
export class Feed {
  /** The latest answer to the present question. @type {Answers[Route] | undefined} */
  answer;
  /** When it came. */
  time = 0;
  /** Why the latest call failed, if it did. @type {Refusal | undefined} */
  failure;

  #question = "null";
  #calls = 0;
  #timer = 0;

  /**
   * @param {Route} route
   * @param {number} everySeconds
   * @param {() => Record<string, string> | null} parameters Null while the answer isn't wanted.
   * @param {() => void} changed
   */
  constructor(route, everySeconds, parameters, changed) {
    this.route = route;
    this.everySeconds = everySeconds;
    this.parameters = parameters;
    this.changed = changed;
  }

  /** @returns {boolean} */
  get wanted() {
    return this.parameters() !== null;
  }

  /** Starts afresh if the question is no longer the same. */
  review() {
    const question = JSON.stringify(this.parameters());
    if (question === this.#question) return;
    this.#question = question;
    this.answer = this.failure = undefined;
    this.refresh();
  }

  /** Asks now, in place of any call under way. Only the health is asked for while the tab is hidden. */
  async refresh() {
    const call = ++this.#calls;
    const parameters = this.parameters();
    clearTimeout(this.#timer);
    if (!parameters || document.hidden && this.route !== "overview") return;

    this.#timer = setTimeout(() => {
      this.failure ??= new Refusal(0, "the router doesn't answer");
      this.changed();
    }, overdueMs);
    const outcome = await get(this.route, parameters).catch((/** @type {Refusal} */ refusal) => refusal);
    if (call !== this.#calls) return;
    clearTimeout(this.#timer);
    if (outcome instanceof Refusal) this.failure = outcome;
    else [this.answer, this.time, this.failure] = [outcome, Date.now(), undefined];
    if (!this.failure?.final) this.#timer = setTimeout(() => this.refresh(), 1000 * this.everySeconds);
    this.changed();
  }
}
