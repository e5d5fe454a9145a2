// How a station's advice is put in a word, for the map and the lists.

import { dayAndHour, hour } from "./format.js";

const WORTH_WATCHING = 0.25;

export const RISK_WORDS = { empty: "Runs empty", full: "Fills up", watch: "Watch", fine: "Fine", unknown: "No stock known" };

export const failures = ({ failures_now }) => failures_now.pickups + failures_now.returns;

export function risk(station) {
  if (!station) return "unknown";
  if (station.act_by) return station.failures_now.pickups >= station.failures_now.returns ? "empty" : "full";
  return Math.max(...station.chance_empty, ...station.chance_full) >= WORTH_WATCHING ? "watch" : "fine";
}

export function due(time, { times: [start] }) {
  if (Date.parse(time) <= Date.parse(start)) return "now";
  return time.slice(0, 10) === start.slice(0, 10) ? hour(time) : dayAndHour(time);
}
