// The frame of the page: the key, the choice of model and station, and the refresh.

import "./advice.js";
import "./forecast.js";
import "./map.js";
import "./neuron.js";
import "./neurons.js";
import "./station.js";
import { call, hasKey, keepKey } from "./api.js";
import { byId, fill, options } from "./dom.js";
import { date, dayAndHour, localTime, percent, stationName } from "./format.js";
import { Empty, Panel } from "./panel.js";
import { FRESH, state, update, watch } from "./state.js";

const REFRESH_MS = 60_000;
const page = new Panel(byId("page"));

async function describe(signal) {
  const { models } = await call("models", signal);
  if (!models.length) throw new Empty("No model yet. Train one with `bikecast train`, or try `bikecast demo`.");
  const served = models.filter((model) => model.version);
  const usual = served.find((model) => model.kind === "demand") ?? served[0] ?? models[0];
  const name = state.name ?? usual.name;
  options(
    byId("model"),
    models.map((model) => [model.name, model.name]),
    name,
  );
  byId("model-field").hidden = false;
  return call(`models/${encodeURIComponent(name)}`, signal);
}

function adopt(model) {
  if (!model) return update({ model, study: null, advice: null });
  // Another version has other neurons, and perhaps other stations and columns.
  const anew = model.version === state.model?.version ? {} : { silenced: [], neuron: null, layer: null, row: null };
  const station = model.stations?.find((known) => known.station_id === state.station)?.station_id ?? null;
  const flow = model.flows?.includes(state.flow) ? state.flow : model.flows?.[0];
  update({ ...anew, name: model.model, model, station, flow });
}

function showFrame() {
  const { model } = state;
  const stations = (model?.stations ?? []).map((station) => [station.station_id, stationName(station)]);
  stations.sort((one, other) => one[1].localeCompare(other[1], undefined, { numeric: true }));
  options(byId("station"), [["", "Whole system"], ...stations], state.station ?? "");
  byId("station-field").hidden = byId("dispatch").hidden = !stations.length;
  byId("synthetic").hidden = !model?.data.synthetic;
  byId("refused").hidden = !model?.refused;
  fill(byId("clock"), model?.timezone && `Updated ${dayAndHour(localTime(Date.now(), model.timezone))}`);
  if (!model) return;
  byId("clock").title = model.timezone ?? "";
  fill(byId("refused"), `Version ${model.version} answers, because the current one was refused: ${model.refused}`);
  fill(byId("about"), about(model).filter(Boolean).join(" · "));
  document.title = `${model.model} · bikecast`;
  const chosen = { model: model.model, ...(state.station && { station: state.station }) };
  history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
}

function about({ model, version, data, scores, timezone, credit }) {
  return [
    `${model}, version ${version}`,
    timezone && `times in ${timezone}`,
    timezone && `trained on ${data.synthetic ? "synthetic " : ""}counts up to ${date(data.last)}`,
    scores.gain > 0 && `${percent(scores.gain)} less loss than the weekly mean on held-out days`,
    credit,
  ];
}

function open(name, station = null) {
  page.clear();
  update({ ...FRESH, name, station, tick: state.tick + 1 });
}

function openAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  open(asked.get("model"), asked.get("station"));
}

watch(["tick"], () => state.locked || page.load(describe, adopt));
watch(["model", "station"], showFrame);
watch(["locked"], () => {
  byId("key-form").hidden = !state.locked;
  byId("page").hidden = state.locked;
  byId("key-refused").hidden = !hasKey();
  byId("key").focus();
});

byId("model").onchange = (event) => open(event.target.value);
byId("station").onchange = (event) => update({ station: event.target.value || null });
byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  keepKey(byId("key").value.trim());
  byId("key-form").reset();
  page.clear();
  update({ locked: false, tick: state.tick + 1 });
};
addEventListener("hashchange", openAddress);
const refresh = () => document.hidden || update({ tick: state.tick + 1 });
document.addEventListener("visibilitychange", refresh);
setInterval(refresh, REFRESH_MS);
openAddress();
