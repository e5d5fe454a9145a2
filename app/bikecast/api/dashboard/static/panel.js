// A part of the page that loads something: it is loading, ready, empty or in error, and only its last load counts.

import { button, fill, html } from "./dom.js";
import { state, update } from "./state.js";

const SETTLE_MS = 60; // a slider that is dragged asks once

/** Nothing to show, for a reason that is no fault. */
export class Empty extends Error {}

export class Panel {
  #node;
  #running = new AbortController();

  constructor(node) {
    this.#node = node;
  }

  /** Forgets what is shown. Without this, a load leaves it in place until the answer comes. */
  clear() {
    this.#running.abort();
    this.#show("loading", "Loading…");
  }

  /** `show` gets what `ask` returned, or null if it failed: old figures must not pass for current ones. */
  async load(ask, show) {
    this.#running.abort();
    const { signal } = (this.#running = new AbortController());
    this.#node.ariaBusy = "true";
    try {
      await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
      signal.throwIfAborted();
      const answer = await ask(signal);
      signal.throwIfAborted();
      this.#show("ready");
      show(answer);
    } catch (error) {
      if (signal.aborted) return;
      const retry = button("Try again", () => update({ tick: state.tick + 1 }));
      if (error instanceof Empty) this.#show("empty", error.message);
      else this.#show("error", html("p", {}, error.message), retry);
      show(null);
    }
    this.#node.ariaBusy = "false";
  }

  #show(name, ...message) {
    this.#node.dataset.state = name;
    fill(this.#node.querySelector(":scope > .status"), message);
  }
}
