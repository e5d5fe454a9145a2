// Calls to the public API.

import { update } from "./state.js";

const KEY = "bikecast-key";
const TIMEOUT_MS = 45_000;

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
// A header holds bytes, and the server compares them with its key's UTF-8.
export const keepKey = (key) => sessionStorage.setItem(KEY, String.fromCharCode(...new TextEncoder().encode(key)));

export async function call(path, signal, body) {
  const headers = { "Content-Type": "application/json" };
  if (hasKey()) headers.Authorization = `Bearer ${sessionStorage.getItem(KEY)}`;
  const response = await fetch(`v1/${path}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers,
    signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
  }).catch(() => Promise.reject(new Error("The server does not answer.")));
  if (response.ok) return response.json();
  if (response.status === 401) update({ locked: true });
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The server answered HTTP ${response.status}.`);
}

/** A model's routes, pinned to the described version so that the panels agree during a rollout. */
export function routes(model, signal) {
  const path = (action, query) => {
    const given = Object.entries({ ...query, version: model.version }).filter(([, value]) => value !== null);
    return `models/${encodeURIComponent(model.model)}/${action}?${new URLSearchParams(given)}`;
  };
  return {
    get: (action, query) => call(path(action, query), signal),
    post: (action, body) => call(path(action), signal, body),
  };
}
