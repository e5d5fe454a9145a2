// One station's stock, and its chances of being empty or full in each hour: the chosen one, or else the most urgent.

import { button, byId, fill, html } from "./dom.js";
import { hour, percent, stationName } from "./format.js";
import { atRisk, due, risk, RISK_WORDS } from "./risk.js";
import { state, update, watch } from "./state.js";

function safeRange({ safe_range: range, usable_docks: docks }) {
  if (!range) return "none";
  return docks === null ? `${range[0]} or more` : range.join(" to ");
}

function details(station, advice) {
  const { bikes, usable_docks, target, act_by, chance_empty, chance_full } = station;
  const fact = (label, value) => html("div", {}, html("dt", {}, label), html("dd", {}, value));
  const chance = (time, column) => {
    const [empty, full] = [chance_empty[column], chance_full[column]];
    return html(
      "i",
      {
        class: empty >= full ? "empty" : "full",
        style: { "--heat": percent(Math.max(empty, full)) },
        title: `After the hour from ${hour(time)}: empty ${percent(empty)}, full ${percent(full)}`,
      },
      column % Math.ceil(advice.times.length / 13) === 0 && time.slice(11, 13),
    );
  };
  return [
    html(
      "div",
      { class: "bar" },
      html("h3", {}, stationName(station)),
      html("span", { class: `swatch ${risk(station)}` }, RISK_WORDS[risk(station)]),
      state.station
        ? button("Whole system", () => update({ station: null }), { class: "link" })
        : button("Most urgent", () => update({ station: station.model_station_id }), { class: "link" }),
    ),
    html(
      "dl",
      {},
      fact("Bikes", usable_docks === null ? `${bikes}, no limit` : `${bikes} of ${usable_docks}`),
      station.broken_bikes > 0 && fact("Broken", station.broken_bikes),
      station.flat_batteries > 0 && fact("Flat", station.flat_batteries),
      fact("Target", target),
      fact("Safe range", safeRange(station)),
      fact("Act by", act_by ? due(act_by, advice) : "no need"),
    ),
    html(
      "div",
      { class: "chances" },
      html("span", { class: "note" }, "Chance empty or full"),
      advice.times.map(chance),
    ),
  ];
}

watch(["advice", "station"], () => {
  const { advice, station: chosen } = state;
  const station =
    advice && (chosen ? advice.stations.find((known) => known.model_station_id === chosen) : atRisk(advice)[0]);
  fill(byId("station-stock"), station && details(station, advice));
});
