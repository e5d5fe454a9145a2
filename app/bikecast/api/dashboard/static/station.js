// One station's stock, and its chances of being empty or full in each hour: the chosen one, or else the most urgent.

import { button, byId, fill, html } from "./dom.js";
import { hour, percent, stationName } from "./format.js";
import { atRisk, due, risk, riskWords, skipReason } from "./risk.js";
import { state, update } from "./state.js";
import { view } from "./stations.js";
import { link } from "./views.js";

const MOST_HOUR_LABELS = 13;

/** Chooses a station from a list, and scrolls to its figures and the map where they are off the screen. */
export function pickStation(station) {
  update({ station });
  byId("station-stock").scrollIntoView({ block: "nearest" });
}

function safeRange({ safe_range: range, usable_docks: docks }) {
  if (!range) return "none";
  return docks === null ? `${range[0]} or more` : range.join(" to ");
}

function facts(station, advice) {
  const { bikes, usable_docks, target, act_by, safe_range } = station;
  const fact = (label, value, title) => html("div", { title }, html("dt", {}, label), html("dd", {}, value));
  const ahead = `the next ${advice.hours} h`;
  return [
    html(
      "dl",
      {},
      fact("Bikes", usable_docks === null ? `${bikes}, no limit` : `${bikes} of ${usable_docks}`),
      station.broken_bikes > 0 && fact("Broken", station.broken_bikes),
      station.flat_batteries > 0 && fact("Flat", station.flat_batteries),
      fact("Target", target, `The stock that fails the fewest trips in ${ahead}`),
      fact("Safe range", safeRange(station), `The stocks that serve 95% of pickups and of returns in ${ahead}`),
      fact("Act by", due(act_by, advice)),
    ),
    !safe_range &&
      html(
        "p",
        { class: "note" },
        `No stock serves 95% of both pickups and returns for ${ahead}: it needs more than one visit.`,
      ),
  ];
}

function chances({ chance_empty, chance_full }, { times }) {
  const chance = (time, column) => {
    const [empty, full] = [chance_empty[column], chance_full[column]];
    const title = `After the hour from ${hour(time)}: empty ${percent(empty)}, full ${percent(full)}`;
    const style = { "--heat": percent(0.8 * Math.max(empty, full)) };
    return html(
      "i",
      { class: empty >= full ? "empty" : "full", style, title, role: "img", "aria-label": title },
      column % Math.ceil(times.length / MOST_HOUR_LABELS) === 0 && time.slice(11, 13),
    );
  };
  return html("div", { class: "chances" }, html("span", { class: "note" }, "Chance empty or full"), times.map(chance));
}

function show() {
  const { advice, model } = state;
  const id = state.station ?? (advice && atRisk(advice)[0]?.model_station_id);
  const known = model?.stations?.find((station) => station.station_id === id);
  if (!known) return fill(byId("station-stock"));
  const [station, skipped] = [advice?.stations, advice?.skipped].map((rows) =>
    rows?.find((row) => row.model_station_id === id),
  );
  const title = html(
    "div",
    { class: "bar" },
    !state.station && html("span", { class: "badge" }, "Most urgent"),
    html("h3", {}, stationName(station ?? known)),
    html("span", { class: `swatch ${risk(station)}` }, riskWords(station)),
    link("Its forecast", { view: "forecast", station: id }),
    state.station
      ? button("Close", () => update({ station: null }), { class: "link", "data-key": "choose" })
      : button("Show on the map", () => update({ station: id }), { class: "link", "data-key": "choose" }),
  );
  fill(
    byId("station-stock"),
    title,
    station
      ? [facts(station, advice), chances(station, advice)]
      : skipped && html("p", {}, `It has no advice, because ${skipReason(skipped)}.`),
  );
}

view.watch(["model", "advice", "station"], show);
