// How a station's advice is put in a word, for the map and the lists.

import { dayAndHour, hour } from "./format.js";

const FAILURES_FOR_ALARM = 3;

export const RISK_WORDS = {
  empty: "Runs empty",
  full: "Fills up",
  watch: "Watch",
  fine: "Fine",
  unknown: "No stock known",
};

export const failures = ({ failures_now }) => failures_now.pickups + failures_now.returns;

export const isAlarming = (station) => ["empty", "full"].includes(risk(station));

export function risk(station) {
  if (!station) return "unknown";
  if (failures(station) < FAILURES_FOR_ALARM) return station.act_by ? "watch" : "fine";
  return station.failures_now.pickups >= station.failures_now.returns ? "empty" : "full";
}

/** The stations where someone must act, the soonest first. */
export function atRisk({ stations }) {
  const urgent = stations.filter((station) => station.act_by);
  return urgent.sort(
    (one, other) => Date.parse(one.act_by) - Date.parse(other.act_by) || failures(other) - failures(one),
  );
}

export function due(time, { times: [start] }) {
  if (Date.parse(time) <= Date.parse(start)) return "now";
  return time.slice(0, 10) === start.slice(0, 10) ? hour(time) : dayAndHour(time);
}
