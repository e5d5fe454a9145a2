// The study of a demand model: a forecast beside recent counts, and the same under the user's changes.

import { hourColumns } from "./chart.js";
import { countsNotes, weatherNotes } from "./demand-notes.js";
import { field, html } from "./dom.js";
import * as format from "./format.js";
import { declare, state, update, watch } from "./state.js";
import { shiftedWeather, triesWeather, weatherControls } from "./weather.js";

const FEWEST_PAST_HOURS = 24;
const LEAST_COVERAGE = 0.8; // below this, an hour's count is drawn as partial
const LEAST_FACTOR = 0.015;

declare({
  start: { perModel: true, address: true, valid: (start) => /^\d{4}-\d\d-\d\dT\d\d:00$/.test(start) },
  recorded: { initial: false, perModel: true, address: true }, // whether a past day gets the weather that it had
});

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
const typedStart = () => (startInput.value ? `${startInput.value.slice(0, 13)}:00` : null);
startInput.onchange = () => {
  // While it is being typed, a day may be 00 and a year 0002.
  const { badInput, rangeUnderflow, rangeOverflow } = startInput.validity;
  if (!badInput && !rangeUnderflow && !rangeOverflow) update({ start: typedStart() });
};
watch(["start"], () => typedStart() !== state.start && (startInput.value = state.start ?? ""));

export const controls = () => [weatherControls(state.model.inputs), field("Start, if not now", startInput)];

/** Asks for the forecast as it is and as changed, why it is so, and the counts around it. */
async function ask(api, scale_neurons) {
  const { station, hours, start, recorded } = state;
  const forecast = async (request) => (await api.post("activations", { ...request, top: 1 })).forecast;
  const stations = station ? [station] : [];
  const plain = await forecast({ hours, stations, start });
  const until = new Date(Date.parse(plain.times[0]) + hours * format.HOUR_MS).toISOString();
  const counts = await api.get("counts", { station, until, hours: hours + Math.max(FEWEST_PAST_HOURS, hours / 2) });
  const known = { hours, stations, start: plain.times[0], weather: recorded ? counts.weather : [] };
  const unshifted = await api.post("explain", known);
  const request = triesWeather() ? { ...known, weather: shiftedWeather(unshifted, known.weather) } : known;
  const [tried, explained, latest] = await Promise.all([
    (request.weather.length > 0 || scale_neurons) && forecast({ ...request, scale_neurons }),
    request === known ? unshifted : api.post("explain", request),
    counts[state.flow].every((count) => count === null) && api.get("counts", { station, hours }),
  ]);
  return { request, plain, tried, explained, counts, latest, assumed: unshifted.assumed_weather };
}

export async function study(api, scale_neurons) {
  const { station, hours, flow, start } = state;
  const { request, plain, tried, explained, counts, latest, assumed } = await ask(api, scale_neurons);
  const own = (forecast) => (station ? forecast.stations[0] : forecast.system);
  const shown = tried || plain;
  const { mean, quantiles } = own(shown)[flow];
  const before = tried && own(plain)[flow].mean;

  const columns = hourColumns(latest ? shown.times : counts.times);
  const first = columns.length - hours;
  const ahead = (values) => [...Array(first).fill(null), ...values];
  const bars = (isWhole) =>
    counts[flow].map((count, at) => (counts.coverage[flow][at] >= LEAST_COVERAGE === isWhole ? count : null));
  const [whole, partial] = [bars(true), bars(false)];
  const series = [
    { name: "Counted", shape: "bars", colour: "counted", values: whole },
    { name: "Partly counted", shape: "hollow", colour: "partial", values: partial },
    { name: "Forecast", shape: "line", colour: "mean", values: ahead(mean) },
    { name: "80% band", shape: "band", colour: "likely", lows: ahead(quantiles[0.1]), values: ahead(quantiles[0.9]) },
    { name: "Before changes", shape: "dashed", colour: "before", values: ahead(before || []) },
  ].filter(({ values }) => values.some((value) => value !== null));
  const divider = { column: first, label: start ? format.date(shown.times[0]) : "now" };
  return {
    request,
    assumed,
    output: flow,
    quantity: flow,
    heading: "Hour",
    columns: columns.slice(first),
    usualColumn: (before || mean).indexOf(Math.max(...(before || mean))),
    summary: { of: format.sum, unit: `${flow} in ${hours} h` },
    mean,
    before,
    beside: countedTotal(whole.slice(-hours), mean),
    chart: { title: `Forecast of ${flow}`, unit: `${flow} an hour`, columns, series, divider },
    why: (column) => why(explained, flow, column),
    notes: [
      "The count is expected to fall inside the band in 8 hours of 10.",
      partial.some((count) => count !== null) && "A hollow bar lacks some of its hour or of the stations.",
      counts.inferred.includes(true) && "Counts here are inferred from the changes in stock.",
      ...weatherNotes(shown, explained, counts),
      ...countsNotes(shown, own(shown).status, counts, latest),
    ],
  };
}

/** What was counted in the forecast's hours. A forecast is compared with it over the same hours only. */
function countedTotal(counts, mean) {
  const known = [...counts.keys()].filter((hour) => counts[hour] !== null);
  const total = (values) => format.number(format.sum(known.map((hour) => values[hour])));
  if (known.length === counts.length) return `${total(counts)} counted`;
  return (
    known.length > 0 && `${total(counts)} counted in ${known.length} of them, against a forecast of ${total(mean)}`
  );
}

function why({ flows, assumed_weather }, flow, hour) {
  const { average_hour, ...causes } = flows[flow].factors;
  const [mean, average] = [flows[flow].mean[hour], average_hour[hour]].map(format.number);
  const temperature = assumed_weather.temperature_c?.[hour];
  const weather = temperature === undefined ? "" : `, at ${format.number(Math.round(temperature))} °C`;
  return {
    lead: `${mean} ${flow}${weather}, against ${average} in an average hour`,
    causes: Object.entries(causes)
      .filter(([, factors]) => Math.abs(factors[hour] - 1) >= LEAST_FACTOR)
      .map(([name, factors]) => [format.words(name), format.change(factors[hour]), factors[hour] > 1]),
  };
}
