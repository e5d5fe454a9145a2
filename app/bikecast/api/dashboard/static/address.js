// Keeps the user's choices in the page's address, so that reload, Back and a bookmark return to them.

import { declared, initial, state, update, watch } from "./state.js";

const SETTLE_MS = 150; // browsers limit how often the history may be written, and a slider changes all the time

const parameter = (key) => (key === "name" ? "model" : key);
const keys = () => Object.keys(initial((rules) => rules.address));
const isText = (key) => declared[key].initial === null || typeof declared[key].initial === "string";
const kind = (value) => Object.prototype.toString.call(value);

/** The address of the page as it is, or with some changes. */
export function address(changes = {}) {
  const values = { ...state, ...changes };
  const text = (key, value) => (isText(key) ? value : JSON.stringify(value));
  const given = keys().filter((key) => text(key, values[key]) !== text(key, declared[key].initial));
  return `#${new URLSearchParams(given.map((key) => [parameter(key), text(key, values[key])]))}`;
}

function parse(key, text) {
  const { initial: usual, valid = (value) => isText(key) || kind(value) === kind(usual) } = declared[key];
  try {
    const value = isText(key) ? text : JSON.parse(text);
    return text !== null && valid(value) ? value : usual;
  } catch {
    return usual;
  }
}

function read() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const values = keys().map((key) => [key, parse(key, asked.get(parameter(key)))]);
  const changes = Object.fromEntries(values.filter(([key, to]) => JSON.stringify(to) !== JSON.stringify(state[key])));
  const another = "name" in changes && { ...initial((rules) => rules.perModel), ...Object.fromEntries(values) };
  update(another || changes);
}

let isByUser = true;
let writtenAt = 0;
let pending = null;

function write() {
  clearTimeout(pending);
  const [before, after] = [location.hash, address()].map((hash) => new URLSearchParams(hash.slice(1)));
  const isStep = (key) => declared[key].address === "step" && before.get(parameter(key)) !== after.get(parameter(key));
  const keep = (method) => history[method](null, "", address());
  if (isByUser && keys().some(isStep)) keep("pushState");
  else if (!isByUser || Date.now() - writtenAt > SETTLE_MS) keep("replaceState");
  else pending = setTimeout(keep, SETTLE_MS, "replaceState");
  writtenAt = Date.now();
}

/** Makes changes that Back should not stop at, such as filling in what the address left open. */
export function withoutStep(change) {
  const was = isByUser; // one such change may lead to another
  isByUser = false;
  try {
    change();
  } finally {
    isByUser = was;
  }
}

/** Call it once, after every view has declared its keys. */
export function followAddress() {
  watch(keys(), write);
  addEventListener("popstate", () => withoutStep(read));
  withoutStep(read);
}
