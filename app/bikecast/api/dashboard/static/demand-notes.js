// The sentences below a forecast: which weather and which counts it went by.

import { button, html } from "./dom.js";
import * as format from "./format.js";
import { state, update } from "./state.js";
import { triesWeather } from "./weather.js";

const OLD_COUNTS_HOURS = 3;
const STATUSES = {
  new: "This station is new, so its forecast leans on its neighbours.",
  quiet: "This station has had no trips of late.",
};
const DOUBTS = { too_few: "too few trips", too_many: "too many trips", shifted: "shifted in time" };
const FIELDS = {
  temperature_c: ["temperature", " °C"],
  wind_kmh: ["wind", " km/h"],
  humidity_pct: ["humidity", "%"],
  precipitation_mm: ["rain"],
  snowfall_cm: ["snow"],
  cloud_pct: ["cloud"],
};

const warning = (text, id) => html("span", { class: "warning", id }, text);
const change = (label, changes) => button(label, () => update(changes), { class: "link" });

export function weatherNotes(forecast, explained, counts) {
  if (!state.model.inputs.length) return ["This model does not use the weather."];
  const isRecorded = counts.weather.some(({ time }) => forecast.times.includes(time));
  const unfamiliar = forecast.unfamiliar_inputs.map((field) => FIELDS[field]?.[0] ?? field);
  return [
    html("span", { id: "assumed" }, weatherSource(forecast, explained, isRecorded), ranges(explained, forecast), "."),
    isRecorded && !state.recorded && change("Use the recorded weather", { recorded: true }),
    unfamiliar.length > 0 &&
      warning(`The model has never met such ${unfamiliar.join(" or ")}, so this forecast is a guess.`, "unfamiliar"),
  ];
}

function weatherSource({ weather: sources }, { flows }, isRecorded) {
  if (triesWeather()) return "With the what-if weather, and the rest as before";
  if (state.recorded && isRecorded) {
    return `With the recorded weather${sources.every((source) => source === "given") ? "" : " where there is any"}`;
  }
  if (!sources.includes("typical")) return "With the provider's weather forecast";
  if (sources.includes("provider")) return "With the provider's weather forecast, fading to the season's where it ends";
  const lingers = flows[state.flow].factors.weather.some((factor) => Math.abs(factor - 1) > 0.005);
  return lingers ? "With the last recorded weather, fading to the season's" : "With weather typical of the season";
}

function ranges({ assumed_weather }, { typical_inputs }) {
  const told = Object.entries(assumed_weather).map(([field, values]) => {
    const ends = new Set([Math.min(...values), Math.max(...values)].map((end) => format.number(Math.round(end))));
    return `${FIELDS[field][0]} ${[...ends].join(" to ")}${FIELDS[field][1]}`;
  });
  if (typical_inputs.includes("precipitation_mm")) told.push("the usual chance of rain");
  return told.length > 0 && `: ${told.join(", ")}`;
}

/** `latest` is the latest counts, if these hours have none. */
export function countsNotes(forecast, status, counts, latest) {
  const hasLatest = latest && latest[state.flow].some((count) => count !== null);
  return [
    STATUSES[status],
    reach(forecast, counts, Boolean(latest)),
    doubts(forecast.doubted_hours),
    hasLatest && change("Show the latest counts", { start: `${latest.times[0].slice(0, 13)}:00` }),
    state.start && change("Back to now", { start: null, recorded: false }),
  ];
}

function reach({ observed_until: until, times: [start] }, { kept_from: keptFrom }, hasNone) {
  if (!until) return "No counts from before these hours.";
  const upTo = `Counts up to ${format.dateAndHour(until)}.`;
  if (Date.parse(start) - Date.parse(until) > OLD_COUNTS_HOURS * format.HOUR_MS) return warning(upTo);
  if (keptFrom && Date.parse(start) <= Date.parse(keptFrom)) {
    return warning(`No counts from before ${format.date(keptFrom)}: a version keeps only its last weeks of training.`);
  }
  if (!hasNone) return upTo;
  return warning(keptFrom ? "Nothing was counted here in these hours." : "This version keeps no training counts.");
}

function doubts(hours = []) {
  if (!hours.length) return null;
  const { time, reason } = hours.at(-1);
  const which = `${hours.length > 1 ? "the latest " : ""}${format.dateAndHour(time)}, ${DOUBTS[reason] ?? reason}`;
  return warning(`Counts of ${format.counted(hours.length, "hour")} look wrong and are left out (${which}).`, "doubts");
}
