// The frame of the page: the key, the choice of model and station, and the refresh. A view adds itself when imported.

import "./advice.js";
import "./driver.js";
import "./forecast.js";
import "./lists.js";
import "./map.js";
import "./neuron.js";
import "./neurons.js";
import "./station.js";
import "./vans.js";
import "./week.js";
import { followAddress, withoutStep } from "./address.js";
import { call, hasKey, keepKey } from "./api.js";
import { byId, fill, options } from "./dom.js";
import { date, dayAndHour, localTime, percent, stationName } from "./format.js";
import { Empty, Panel, REFRESH_MS } from "./panel.js";
import { initial, refresh, state, update, watch } from "./state.js";
import { viewsOf } from "./views.js";

const page = new Panel(byId("page"), { loadsModel: true });
let version = null; // the last one shown, which an outage does not forget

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

/** The choices that an address may have left open or got wrong. */
function usable(model) {
  const views = viewsOf(model).map((view) => view.name);
  return {
    view: views.includes(state.view) ? state.view : views[0],
    station: model.stations?.find((known) => known.station_id === state.station)?.station_id ?? null,
    flow: model.flows?.includes(state.flow) ? state.flow : (model.flows?.[0] ?? null),
  };
}

function adopt(model) {
  if (!model) return update({ model, study: null });
  // Another version has other neurons, and perhaps other stations and columns.
  const isAnother = version !== null && version !== model.version;
  version = model.version;
  const anew = isAnother && { silenced: [], neuron: null, layer: null, group: null, row: {} };
  update({ ...anew, ...usable(model), name: model.model, model, locked: false });
}

function showFrame() {
  const { model } = state;
  const stations = (model?.stations ?? []).map((station) => [station.station_id, stationName(station)]);
  stations.sort((one, other) => one[1].localeCompare(other[1], undefined, { numeric: true }));
  options(byId("station"), [["", "Whole system"], ...stations], state.station ?? "");
  byId("station-field").hidden = !stations.length || state.view === "driver";
  byId("synthetic").hidden = !model?.data.synthetic;
  byId("refused").hidden = !model?.refused;
  fill(byId("clock"), model?.timezone && `Updated ${dayAndHour(localTime(Date.now(), model.timezone))}`);
  if (!model) return;
  byId("clock").title = model.timezone ?? "";
  fill(byId("refused"), `Version ${model.version} answers, because the current one was refused: ${model.refused}`);
  fill(byId("about"), about(model).filter(Boolean).join(" · "));
  document.title = `${model.model} · bikecast`;
}

function about({ model, version, data, scores, timezone, credit }) {
  return [
    `${model}, version ${version}`,
    timezone && `times in ${timezone}`,
    timezone && data.untrained && "not yet trained on this system",
    timezone && !data.untrained && `trained on ${data.synthetic ? "synthetic " : ""}counts up to ${date(data.last)}`,
    scores.gain > 0 && `${percent(scores.gain)} less loss than the weekly mean on held-out days`,
    credit,
  ];
}

const load = () => page.load(describe, (model) => withoutStep(() => adopt(model)));

// While locked too: a key that was refused once, as during a restart, is tried again.
watch(["tick"], load);
watch(["name"], () => {
  if (state.model) return; // it has just arrived, and named itself
  version = null;
  page.clear();
  load();
});
watch(["view", "station", "flow"], () => state.model && withoutStep(() => update(usable(state.model))));
watch(["model", "station", "view"], showFrame);
watch(["locked"], () => {
  byId("key-form").hidden = !state.locked;
  byId("page").hidden = state.locked;
  byId("key").focus();
});
watch(["locked", "tick"], () => (byId("key-refused").hidden = !hasKey()));

byId("model").onchange = ({ target }) => update({ ...initial((rules) => rules.perModel), name: target.value });
byId("station").onchange = ({ target }) => update({ station: target.value || null });
byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  keepKey(byId("key").value.trim());
  byId("key-form").reset();
  page.clear();
  update({ locked: false });
  refresh();
};
const refreshIfSeen = () => document.hidden || refresh();
document.addEventListener("visibilitychange", refreshIfSeen);
setInterval(refreshIfSeen, REFRESH_MS);
followAddress();
refresh();
