// The study of a demand model: a forecast beside recent counts, and the same under the user's changes.

import { button, field, html } from "./dom.js";
import * as format from "./format.js";
import { state, update, watch } from "./state.js";
import { triesWeather, weatherControls, weatherRows } from "./weather.js";

const FEWEST_PAST_HOURS = 24;
const OLD_COUNTS_HOURS = 3;
const STATUSES = {
  new: "This station is new, so its forecast leans on its neighbours.",
  quiet: "This station has had no trips of late.",
};

const DOUBTS = { too_few: "too few trips", too_many: "too many trips", shifted: "shifted in time" };

export function title() {
  const station = state.model.stations.find((known) => known.station_id === state.station);
  return station ? format.stationName(station) : "Whole system";
}

const startInput = html("input", {
  type: "datetime-local",
  step: 3600,
  min: "2000-01-01T00:00",
  max: "2100-12-01T00:00",
});
startInput.onchange = ({ target }) => {
  // A year that is half typed is a valid date too.
  if (!target.validity.rangeUnderflow) update({ start: target.value ? `${target.value.slice(0, 13)}:00` : null });
};
watch(["start"], () => (startInput.value = state.start ?? ""));

export const controls = () => [weatherControls(state.model.inputs), field("Start, if not now", startInput)];

export async function study(api, scale_neurons) {
  const { station, hours, flow, start } = state;
  const request = { hours, stations: station ? [station] : [] };
  const plain = await api.post("activations", { ...request, start });
  const { times } = plain.forecast;
  const first = Date.parse(times[0]);
  const asked = { ...request, start: times[0], weather: weatherRows(first, hours) };
  const until = new Date(first + hours * format.HOUR_MS).toISOString();
  const [tried, explained, counts] = await Promise.all([
    (triesWeather() || scale_neurons) && api.post("activations", { ...asked, scale_neurons }),
    api.post("explain", asked),
    api.get("counts", { station, until, hours: hours + Math.max(FEWEST_PAST_HOURS, hours / 2) }),
  ]);
  const series = ({ forecast }) => (station ? forecast.stations[0] : forecast.system);
  const shown = tried || plain;
  const { mean, quantiles } = series(shown)[flow];
  const before = tried && series(plain)[flow].mean;
  const hasAny = (answer) => answer[flow].some((count) => count !== null);
  const anyCounts = hasAny(counts);
  const latest = anyCounts ? counts : await api.get("counts", { station, hours });
  const axis = anyCounts ? counts.times : times;
  return {
    plain,
    shown,
    output: flow,
    headings: times.map((time) => time.slice(11, 13)),
    usualColumn: mean.indexOf(Math.max(...mean)),
    figure: { value: format.sum(mean), before: before && format.sum(before), unit: `${flow} in ${hours} h` },
    chart: {
      names: axis.map(format.dayAndHour),
      ticks: axis.map((time) => (format.hour(time) === "00:00" ? format.weekday(time) : format.hour(time))),
      tickPhase: axis.findIndex((time) => format.hour(time) === "00:00"),
      first: axis.length - hours,
      divider: start ? format.date(times[0]) : "now",
      counts: anyCounts && counts[flow],
      name: "Forecast",
      mean,
      before,
      band: [quantiles["0.1"], quantiles["0.9"]],
    },
    why: (column) => why(explained.flows[flow], column, times[column]),
    notes: [
      STATUSES[series(shown).status],
      weatherNote(shown.forecast),
      countsNote(shown.forecast),
      doubtsNote(shown.forecast),
      !anyCounts && hasAny(latest) && jump("Show the latest counts", latest.times[0].slice(0, 16)),
      start && jump("Back to now", null),
    ],
  };
}

function why({ mean, factors: { average_hour, ...causes } }, column, time) {
  return {
    lead: `${format.dayAndHour(time)}: ${format.number(mean[column])} against ${format.number(average_hour[column])} in an average hour`,
    causes: Object.entries(causes)
      .filter(([, factors]) => Math.abs(factors[column] - 1) >= 0.015)
      .map(([name, factors]) => [format.words(name), format.change(factors[column]), factors[column] > 1]),
  };
}

function weatherNote({ weather, typical_inputs }) {
  if (triesWeather()) return typical_inputs.length > 0 && "Weather that you did not set is typical of the season.";
  if (!weather.includes("typical")) return "With the provider's weather forecast.";
  return `${weather.includes("provider") ? "Some hours have" : "With"} weather typical of the season.`;
}

function countsNote({ observed_until: until, times }) {
  if (!until) return "No counts from before these hours.";
  const isOld = Date.parse(times[0]) - Date.parse(until) > OLD_COUNTS_HOURS * format.HOUR_MS;
  return html("span", { class: isOld ? "warning" : "" }, `Counts up to ${format.dateAndHour(until)}.`);
}

function doubtsNote({ doubted_hours: doubts = [] }) {
  if (!doubts.length) return null;
  const { time, reason } = doubts.at(-1);
  const which = `${doubts.length > 1 ? "the latest " : ""}${format.dateAndHour(time)}, ${DOUBTS[reason] ?? reason}`;
  const text = `Counts of ${format.counted(doubts.length, "hour")} look wrong and are left out (${which}).`;
  return html("span", { id: "doubts", class: "warning" }, text);
}

const jump = (label, start) => button(label, () => update({ start }), { class: "link" });
