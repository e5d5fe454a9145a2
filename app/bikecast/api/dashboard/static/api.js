// Calls to the public API.

import { byId } from "./dom.js";
import { update } from "./state.js";

const KEY = "bikecast-key";
const WRITE_TIMEOUT_MS = 120_000; // the first plan after an install compiles the planner

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
// A header holds bytes, and the server compares them with its key's UTF-8.
const asBytes = (key) => String.fromCharCode(...new TextEncoder().encode(key));
export const keepKey = (key) => sessionStorage.setItem(KEY, asBytes(key));

/** The server's refusal, with its HTTP `status` and the whole `problem`. */
export class Refusal extends Error {
  constructor(status, problem) {
    super(problem.detail ?? `The server answered HTTP ${status}.`);
    Object.assign(this, { status, problem });
  }
}

/** Sends one request, with a key if one is given, and returns its answer. */
async function send(method, path, { signal, body, key }) {
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const unreachable = () => Promise.reject(new Error("The server does not answer."));
  const request = { method, body: body && JSON.stringify(body), headers, signal };
  const response = await fetch(`v1/${path}`, request).catch(unreachable);
  if (!response.ok) throw new Refusal(response.status, await response.json().catch(() => ({})));
  return response.status === 204 ? null : response.json().catch(unreachable);
}

/** Reads from the API: a GET, or a POST of `body`. A refused key brings up the form for another. */
export async function call(path, signal, body) {
  try {
    return await send(body ? "POST" : "GET", path, { signal, body, key: sessionStorage.getItem(KEY) });
  } catch (error) {
    if (error.status === 401) update({ locked: true });
    throw error;
  }
}

/** Asks for the key that changes need. Returns null if the user cancels. */
function askForKey(wasRefused) {
  const [dialog, input] = [byId("write-key-dialog"), byId("write-key")];
  byId("write-key-refused").hidden = !wasRefused;
  byId("cancel-write-key").onclick = () => dialog.close();
  input.value = dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue ? input.value.trim() : null)));
}

/** Changes something on the server. Where that needs a key that the page does not have, it asks for one and keeps it. */
export async function write(method, path, body) {
  for (let typed = null; ;) {
    const key = typed === null ? sessionStorage.getItem(KEY) : asBytes(typed);
    try {
      const answer = await send(method, path, { body, key, signal: AbortSignal.timeout(WRITE_TIMEOUT_MS) });
      if (typed !== null) keepKey(typed);
      return answer;
    } catch (error) {
      if (typed !== null && error.status === 422) keepKey(typed); // the key was right, and the content was not
      if (error.status !== 401) throw error;
      typed = await askForKey(typed !== null);
      if (typed === null) throw new Error("Changes need the server's key.");
    }
  }
}

export const modelPath = (name, action) => `models/${encodeURIComponent(name)}/${action}`;

/** A model's routes, pinned to the described version so that the panels agree during a rollout. */
export function routes(model, signal) {
  const path = (action, query) => {
    const given = Object.entries({ ...query, version: model.version }).filter(([, value]) => value !== null);
    return `${modelPath(model.model, action)}?${new URLSearchParams(given)}`;
  };
  return {
    get: (action, query) => call(path(action, query), signal),
    post: (action, body) => call(path(action), signal, body),
  };
}
