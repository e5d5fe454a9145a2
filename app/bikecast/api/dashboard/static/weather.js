// The weather that the user tries out: its controls, and its rows in a request.

import { choice, field, html } from "./dom.js";
import { HOUR_MS, localTime } from "./format.js";
import { state, update, watch } from "./state.js";

const RAIN_MM = [
  [undefined, "Expected"],
  [0, "None"],
  [1, "Light"],
  [4, "Heavy"],
];
const SLIDERS = {
  temperature_c: { label: "Temperature", unit: "°C", min: -15, max: 40 },
  wind_kmh: { label: "Wind", unit: "km/h", min: 0, max: 60 },
};

export const triesWeather = () => Object.values(state.weather).some((value) => value !== undefined);

export function weatherRows(firstHour, hours) {
  const row = (_, offset) => ({ time: new Date(firstHour + offset * HOUR_MS).toISOString(), ...state.weather });
  return triesWeather() ? Array.from({ length: hours }, row) : [];
}

/** The start of the running hour, which in a half-hour zone is not a whole hour of UTC. */
export function currentHour(timezone) {
  const minute = Math.floor(Date.now() / 60_000) * 60_000;
  return minute - 60_000 * localTime(minute, timezone).slice(14, 16);
}

const set = (input, value) => update({ weather: { ...state.weather, [input]: value } });
let refreshers = [];
watch(["weather"], () => refreshers.forEach((refresh) => refresh()));

export function weatherControls(inputs) {
  const sliders = Object.keys(SLIDERS).filter((input) => inputs.includes(input));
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

function slider(input) {
  const { label, unit, min, max } = SLIDERS[input];
  const oninput = (event) => set(input, event.target.valueAsNumber);
  const range = html("input", { type: "range", min, max, oninput, "aria-label": label });
  const shown = html("b");
  const refresh = () => {
    const value = state.weather[input];
    range.value = value ?? (min + max) / 2;
    range.classList.toggle("unset", value === undefined);
    shown.textContent = value === undefined ? "" : `${value} ${unit}`;
  };
  return { node: field([`${label} `, shown], range), refresh };
}
