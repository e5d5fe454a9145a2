// A part of the page that loads something: it is loading, ready, empty or in error, and only its last load counts.

import { button, fill, html } from "./dom.js";
import { refresh, state, watch } from "./state.js";
import { plainly } from "./wording.js";

export const REFRESH_MS = 60_000;
const TIMEOUT_MS = 45_000; // for all of a load's requests: the next refresh must not abandon it before it fails
const SETTLE_MS = 60; // a slider that is dragged asks once

/** Nothing to show, for a reason that is no fault. */
export class Empty extends Error {}

export class Panel {
  #node;
  #running = new AbortController();
  #shownAt = Infinity;

  /** `node` has a `.status` and a `.content` as children. It is cleared while there is no model, unless it loads that. */
  constructor(node, { loadsModel = false } = {}) {
    this.#node = node;
    this.clear();
    if (!loadsModel) watch(["model"], () => state.model || this.clear());
  }

  /** Forgets what is shown. Without this, a load leaves it in place, dimmed, until the answer comes. */
  clear() {
    this.#running.abort();
    this.#enter("loading", "Loading…");
  }

  /** `show` gets what `ask` returned, or null if it failed: old figures must not pass for current ones. */
  async load(ask, show) {
    // As after a night in a hidden tab, or in a view that was not open.
    if (Date.now() - this.#shownAt > 2 * REFRESH_MS) this.clear();
    this.#running.abort();
    const running = (this.#running = new AbortController());
    const late = new Error(`The server did not answer within ${TIMEOUT_MS / 1000} seconds.`);
    const timer = setTimeout(() => running.abort(late), TIMEOUT_MS);
    const { signal } = running;
    this.#node.ariaBusy = "true";
    try {
      await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
      signal.throwIfAborted();
      const answer = await ask(signal);
      signal.throwIfAborted();
      this.#enter("ready");
      show(answer);
    } catch (error) {
      if (signal.aborted && signal.reason !== late) return;
      if (error instanceof Empty) this.#enter("empty", error.message);
      else this.#enter("error", html("p", {}, plainly(signal.reason ?? error)), button("Try again", refresh));
      show(null);
    } finally {
      clearTimeout(timer);
    }
    if (running === this.#running) this.#node.ariaBusy = "false";
  }

  #enter(name, ...message) {
    this.#shownAt = name === "ready" ? Date.now() : Infinity;
    this.#node.dataset.state = name;
    fill(this.#node.querySelector(":scope > .status"), message);
  }
}
