// How a station's advice is put in words, for the map, the lists and the headlines.

import { counted, dayAndHour, hour } from "./format.js";

const LIKELY = 0.5;
const MANY_FAILURES = 3;
const MINUTE_MS = 60_000;

const FAILED = { empty: "pickups", full: "returns" };
const WORDS = {
  empty: { now: "empty now", likely: "runs empty", possible: "may run empty" },
  full: { now: "full now", likely: "fills up", possible: "may fill up" },
};
const SKIP_REASONS = { missing: "the stock does not list it", unknown: "the model does not know this station" };

export const failures = ({ failures_now }) => failures_now.pickups + failures_now.returns;

/** `kind` is "empty" or "full". */
export const isNow = (station, kind) => station.bikes === (kind === "empty" ? 0 : station.usable_docks);

/** Whether a station is empty (or full) now, or is expected to be within the window. */
export const becomes = (station, kind) =>
  isNow(station, kind) ||
  Math.max(...station[`chance_${kind}`]) >= LIKELY ||
  station.failures_now[FAILED[kind]] >= MANY_FAILURES;

/** A station's troubles in the order that they come. */
function troubles(station) {
  const failsFirst = (kind) => station.fails_first === FAILED[kind];
  const rank = (kind) => 2 * isNow(station, kind) + failsFirst(kind);
  const kinds = Object.keys(FAILED).filter((kind) => becomes(station, kind) || failsFirst(kind));
  return kinds.sort((one, other) => rank(other) - rank(one));
}

/** The colour of a station: "empty", "full", "watch", "fine" or "unknown". */
export function risk(station) {
  if (!station) return "unknown";
  return troubles(station).find((kind) => becomes(station, kind)) ?? (station.act_by ? "watch" : "fine");
}

export const isAlarming = (station) => risk(station) in FAILED;

/** As in "Full now, then runs empty". */
export function riskWords(station) {
  if (!station) return "No stock known";
  const word = (kind) => WORDS[kind][isNow(station, kind) ? "now" : becomes(station, kind) ? "likely" : "possible"];
  const text = troubles(station).map(word).join(", then ") || "fine";
  return text[0].toUpperCase() + text.slice(1);
}

export const stockWords = ({ bikes, usable_docks: docks }) =>
  counted(bikes, "bike") + (docks === null ? ", no limit" : ` in ${counted(docks, "dock")}`);

/** Why a skipped station has no advice. */
export const skipReason = ({ reason, detail }) => SKIP_REASONS[reason] ?? detail;

export const deadline = (time) => (time ? Date.parse(time) : Number.MAX_SAFE_INTEGER);

/** The stations that are not fine, the soonest to fail trips first. */
export const atRisk = ({ stations }) =>
  stations
    .filter((station) => risk(station) !== "fine")
    .sort((one, other) => deadline(one.act_by) - deadline(other.act_by) || failures(other) - failures(one));

/** The soonest due first. Among those due together, the API's order stays: the best first. */
export const inOrderOfNeed = (moves) => moves.toSorted((one, other) => deadline(one.by) - deadline(other.by));

/** The window starts on the minute that is running, and a move is due on the next at the soonest. */
export const isDueNow = (time, { times: [start] }) => deadline(time) <= Date.parse(start) + MINUTE_MS;

export function due(time, advice) {
  if (!time) return "no need";
  if (isDueNow(time, advice)) return "now";
  return time.slice(0, 10) === advice.times[0].slice(0, 10) ? hour(time) : dayAndHour(time);
}
