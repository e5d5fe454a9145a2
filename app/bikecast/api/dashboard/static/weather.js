// The weather that the user tries out: its controls, and its rows in a request.
//
// Rain is set for every hour. Temperature and wind are shifted from what the forecast assumed, so that a night stays
// colder than its day, and one step colder is colder in every hour.

import { choice, field, html } from "./dom.js";
import { number, sum } from "./format.js";
import { declare, state, update, watch } from "./state.js";

const RAIN_MM = [
  [undefined, "Expected"],
  [0, "None"],
  [1, "Light"],
  [4, "Heavy"],
];
const SLIDERS = [
  { input: "temperature_c", shift: "warmer_c", label: "Mean temperature", unit: "°C", min: -25, max: 45 },
  { input: "wind_kmh", shift: "windier_kmh", label: "Mean wind", unit: "km/h", min: 0, max: 60 },
];
const LIMITS = { temperature_c: [-60, 60], wind_kmh: [0, 400] }; // what the API accepts
const KEYS = ["precipitation_mm", ...SLIDERS.map(({ shift }) => shift)];

const valid = (weather) => Object.entries(weather).every(([key, to]) => KEYS.includes(key) && Number.isFinite(to));
declare({ weather: { initial: {}, perModel: true, address: true, valid } });

export const triesWeather = () => Object.keys(state.weather).length > 0;

/** The what-if weather for the hours of an answer of `explain`, written over any `known` rows. */
export function shiftedWeather({ times, assumed_weather: assumed }, known = []) {
  const rows = new Map(known.map((row) => [row.time, row]));
  const { precipitation_mm } = state.weather;
  const shifted = SLIDERS.filter(({ input, shift }) => state.weather[shift] && assumed[input]);
  times.forEach((time, hour) => {
    const row = { ...rows.get(time), time };
    if (precipitation_mm !== undefined) Object.assign(row, { precipitation_mm, condition: undefined });
    for (const { input, shift } of shifted) {
      const [low, high] = LIMITS[input];
      row[input] = Math.max(low, Math.min(high, assumed[input][hour] + state.weather[shift]));
    }
    rows.set(time, row);
  });
  return [...rows.values()];
}

/** The rows of the what-if weather for the next hours, or none if there is no what-if. */
export const triedWeather = async (api, hours) =>
  triesWeather() ? shiftedWeather(await api.post("explain", { hours })) : [];

function set(key, value) {
  const { [key]: _, ...others } = state.weather;
  update({ weather: value === undefined ? others : { ...others, [key]: value } });
}

let refreshers = [];
watch(["weather", "study"], () => refreshers.forEach((refresh) => refresh()));

export function weatherControls(inputs) {
  const sliders = SLIDERS.filter(({ input }) => inputs.includes(input));
  const controls = [...(inputs.includes("precipitation_mm") ? [rain()] : []), ...sliders.map(slider)];
  refreshers = controls.map(({ refresh }) => refresh);
  refreshers.forEach((refresh) => refresh());
  return controls.map(({ node }) => node);
}

function rain() {
  const buttons = html("div", { class: "choice", role: "group", "aria-label": "Rain" });
  return {
    node: html("div", { class: "field" }, html("span", {}, "What if: rain"), buttons),
    refresh: () => choice(buttons, RAIN_MM, state.weather.precipitation_mm, (mm) => set("precipitation_mm", mm)),
  };
}

function slider({ input, shift, label, unit, min, max }) {
  let assumed = null; // kept through a failed load, so that the slider can undo what caused it
  const oninput = (event) => set(shift, event.target.valueAsNumber - assumed || undefined);
  const range = html("input", { type: "range", min, max, oninput, "aria-label": label });
  const shown = html("b");
  const refresh = () => {
    const hours = state.study?.assumed?.[input];
    if (hours) assumed = Math.round(sum(hours) / hours.length);
    const by = state.weather[shift] ?? 0;
    range.disabled = assumed === null;
    range.value = assumed + by;
    for (const node of [range, shown]) node.classList.toggle("unset", !by);
    const told = `${number(assumed + by)} ${unit}${by ? `, not ${number(assumed)}` : ""}`;
    shown.textContent = range.ariaValueText = assumed === null ? "" : told;
  };
  return { node: field([`${label} `, shown], range), refresh };
}
