// Loads the rebalancing advice, and shows its headlines and what it rests on.

import { routes } from "./api.js";
import { button, byId, choice, fill, html } from "./dom.js";
import { age, counted, dateAndHour, hour, HOUR_MS, number, sum } from "./format.js";
import { Empty, Panel } from "./panel.js";
import { becomes, failures, isDueNow, isNow } from "./risk.js";
import { state, update } from "./state.js";
import { givesAdvice, shownList, view, WINDOW_HOURS } from "./stations.js";
import { stockDocuments } from "./stock.js";
import { triedWeather } from "./weather.js";

const OLD_STOCK_MS = 15 * 60_000;
const AHEAD_MS = 5 * 60_000;
const OLD_COUNTS_MS = 3 * HOUR_MS;
const WEATHER = { temperature_c: "temperature", precipitation_mm: "rain", wind_kmh: "wind" };
const NO_STOCK =
  "Risk, moves and routes need the stock. Choose a GBFS station_status file, with its station_information if you " +
  "have it, or have the server follow your feed (BIKECAST_GBFS_FEEDS).";

const panel = new Panel(byId("advice"));

async function ask(signal) {
  const { model, adviceHours: hours } = state;
  if (!givesAdvice(model)) throw new Empty("Risk and moves need a model of both departures and arrivals.");
  const documents = stockDocuments();
  if (!documents && !model.gbfs_feed) throw new Empty(NO_STOCK);
  const weather = await triedWeather(routes(model, signal), hours + 1);
  const advice = await routes(model, signal).post("rebalance", { hours, weather, ...documents });
  return { ...advice, hours, fromFile: Boolean(documents), whatIf: weather.length > 0 };
}

function load() {
  const windows = WINDOW_HOURS.map((hours) => [hours, `${hours} h`]);
  choice(byId("advice-hours"), windows, state.adviceHours, (adviceHours) => update({ adviceHours }));
  if (state.model) panel.load(ask, (advice) => update({ advice }));
}

/** `figures` are the number and the words beside it. */
const headline = (kind, label, figures) =>
  html(
    "div",
    { class: `card ${kind}` },
    html("dt", {}, label),
    html("dd", {}, html("b", {}, figures ? number(Math.round(figures[0])) : "–"), figures && ` ${figures[1]}`),
  );

function riskHeadline(kind, label) {
  const { advice } = state;
  const count = (test) => advice.stations.filter((station) => test(station, kind)).length;
  const figures = advice?.stations.length > 0 && [
    count(becomes),
    `of ${number(advice.stations.length)} · ${number(count(isNow))} ${kind} now`,
  ];
  return headline(kind, `${label} within ${advice?.hours ?? state.adviceHours} h`, figures);
}

const total = (rows, name) => sum(rows.map((row) => row[name]));

function moveHeadlines({ advice }) {
  const { moves, stations } = advice ?? {};
  const dueNow = () => number(moves.filter((move) => isDueNow(move.by, advice)).length);
  const isKnown = stations?.length > 0;
  return [
    headline(
      "van",
      "Bikes to move",
      isKnown && [total(moves, "bikes"), `in ${counted(moves.length, "move")} · ${dueNow()} due now`],
    ),
    headline(
      "saved",
      "Failed trips avoided",
      isKnown && [total(moves, "failures_avoided"), `of ${number(Math.round(sum(stations.map(failures))))} expected`],
    ),
  ];
}

function vanHeadlines({ fleet }) {
  const stops = fleet.vans.flatMap((van) => van.stops);
  return [
    headline("van", "Stops to make", [
      stops.length,
      `by ${counted(fleet.vans.filter((van) => van.stops.length).length, "van")}`,
    ]),
    headline("saved", "Failed trips avoided", [total(stops, "failures_avoided"), "by these stops, in 24 h"]),
  ];
}

function showHeadlines() {
  const work = shownList() === "vans" && state.fleet?.vans.length ? vanHeadlines : moveHeadlines;
  fill(byId("headlines"), riskHeadline("empty", "Empty"), riskHeadline("full", "Full"), work(state));
}

/** The stock's age goes by the server's clock, since a wall display's may be wrong. */
function source({ stock_as_of: time, fromFile, times: [now] }) {
  const [from, old] = [`Stock from the ${fromFile ? "file" : "feed"}`, Date.parse(now) - Date.parse(time)];
  const warning = (text) => html("span", { class: "warning" }, from, text);
  if (!time) return warning(", of unknown age");
  if (old < -AHEAD_MS) return warning(` is dated ${age(now, time)} ahead (${dateAndHour(time)})`);
  return old < OLD_STOCK_MS ? `${from}, ${hour(time)}` : warning(` is ${age(time, now)} old (${dateAndHour(time)})`);
}

function notices({ system_shut, whatIf, doubted_inputs, doubted_hours, observed_until, skipped, stations, times }) {
  const link = (label, changes) => button(label, () => update(changes), { class: "link" });
  const unadvised = state.model.stations.length - stations.length;
  const doubted = doubted_inputs.map((input) => WEATHER[input] ?? input).join(" and ");
  return [
    system_shut && "System shut: nearly no station rents now, so this is advice for the opening.",
    whatIf && [
      "Risk and moves are for the what-if weather; routes are not. ",
      link("Use the expected weather", { weather: {} }),
    ],
    doubted && `The ${doubted} cannot be right for this place and season, so do not rely on these figures.`,
    doubted_hours.length > 0 && `Counts of ${counted(doubted_hours.length, "hour")} look wrong and are left out.`,
    observed_until &&
      Date.parse(times[0]) - Date.parse(observed_until) > OLD_COUNTS_MS &&
      `The forecast knows of no trips after ${dateAndHour(observed_until)}.`,
    unadvised > 0 &&
      skipped.length > 0 && [
        `No advice for ${unadvised} of ${counted(state.model.stations.length, "station")}. `,
        link("See why", { list: "skipped" }),
      ],
  ].filter(Boolean);
}

function showBasis() {
  const advice = state.model && state.advice;
  fill(byId("stock-source"), advice && source(advice));
  fill(byId("notices"), advice && notices(advice).map((notice) => html("li", {}, notice)));
}

view.watch(["model", "stock", "adviceHours", "weather"], load);
view.watch(["model", "advice", "fleet", "list"], showHeadlines);
view.watch(["model", "advice"], showBasis);
