// A van's route in words and on a map, for the dispatcher and the driver.

import { html } from "./dom.js";
import { age, counted, hour, localTime, stationName } from "./format.js";
import { state } from "./state.js";
import { arrow, isPlaced, pin } from "./street-map.js";

const COLOURS = 6;
const MOST_STOPS = 14;
const OLD_PLAN_MS = 30 * 60_000;
const LATE_MS = 10 * 60_000;
const onTop = (rank) => ({ pane: "tooltipPane", zIndexOffset: 1000 * rank }); // over stations and lines

/** The class that colours the van at this place in the fleet. */
export const vanColour = (number) => `van-${number % COLOURS}`;

/** How many stops of each van are listed and drawn while none is chosen: fewer in a large fleet, but always the next. */
export const stopsEach = (vans) => Math.max(1, Math.floor(MOST_STOPS / vans.length));

export function task({ bikes }) {
  if (bikes === 0) return "Nothing to move";
  return `${bikes < 0 ? "Pick up" : "Drop off"} ${counted(Math.abs(bikes), "bike")}`;
}

export function arrival({ arrive }) {
  const isLate = Date.now() - Date.parse(arrive) > LATE_MS;
  return html("time", { class: isLate ? "warning" : "" }, hour(arrive), isLate && " (late)");
}

/** Why a van has no stop. */
export function idleWords({ shift_from: from, shift_until: until, off_plan }) {
  if (!state.fleet.planned_at || off_plan) return "No route yet.";
  const now = localTime(Date.now(), state.model.timezone).slice(11);
  const isOnShift = !from || (from < until ? from <= now && now < until : from <= now || now < until);
  return isOnShift ? "No more stops in this plan." : `Off shift until ${from.slice(0, 5)}.`;
}

export function planAge({ planned_at: time }) {
  if (!time) return html("span", { class: "warning" }, "Not planned yet");
  if (Date.now() - Date.parse(time) < OLD_PLAN_MS) return `Planned at ${hour(time)}`;
  return html("span", { class: "warning" }, `Planned ${age(time)} ago`);
}

/** The stops after the next. `name` shows a stop's station. */
export function laterStops({ stops }, name = stationName) {
  const line = (stop) => html("li", {}, arrival(stop), html("span", {}, name(stop)), html("b", {}, task(stop)));
  return stops.length > 1 && html("ol", { class: "stops" }, stops.slice(1).map(line));
}

/** A van at the place where it last reported, and its first `most` stops, numbered. */
export function routeLayers(van, place, most) {
  const before = state.fleet.vans.slice(0, state.fleet.vans.indexOf(van));
  const style = { "--vans-here": before.filter((other) => other.station_id === van.station_id).length };
  const [colour, stops] = [vanColour(before.length), van.stops.slice(0, most)];
  const leg = (stop, at) => {
    const [from, rank] = [stops[at - 1] ?? place, at ? "later" : "next"];
    const badge = html("span", { class: `stop ${rank} ${colour}`, title: `${van.id}: ${task(stop)}` }, at + 1);
    return [
      isPlaced(from) && isPlaced(stop) && arrow(from, stop, `leg ${rank} ${colour}`, at ? 2 : 4),
      isPlaced(stop) && pin(stop, badge, onTop(at ? 0 : 2)),
    ];
  };
  return [
    stops.map(leg),
    isPlaced(place) && pin(place, html("span", { class: `van-tag ${colour}`, style }, vanName(van)), onTop(1)),
  ];
}

/** A van that is known by a number or a letter is called "Van 2". */
export const vanName = ({ id }) => (/^(\d+|.)$/.test(id) ? `Van ${id}` : id);
