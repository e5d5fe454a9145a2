// The form in which an event or a closure is entered.

import { modelPath, write } from "./api.js";
import { button, byId, fill, html } from "./dom.js";
import { findStation, stationLabel } from "./format.js";
import { state } from "./state.js";
import { plainly } from "./wording.js";

const CLOSURE = "closure";

const [dialog, form] = [byId("event-dialog"), byId("event-form")];
const fields = form.elements;
let chosen = new Set();

export const eventPath = (id) => modelPath(state.model.model, `events/${encodeURIComponent(id)}`);

function showChoices() {
  const isClosure = fields.type.value === CLOSURE;
  for (const [input, hidden] of [
    [fields.kind, isClosure],
    [fields.extra, isClosure],
    [fields.station, fields.everywhere.checked],
  ]) {
    input.disabled = input.closest("[data-optional]").hidden = hidden;
  }
  const chip = (id) => {
    const label = stationLabel(state.model.stations.find((known) => known.station_id === id) ?? { station_id: id });
    const remove = () => {
      chosen.delete(id);
      showChoices();
      fields.station.focus();
    };
    return html("li", {}, label, button("×", remove, { "aria-label": `Remove ${label}` }));
  };
  fill(byId("event-stations"), [...chosen].map(chip));
}

/** Moves what is typed among the chosen stations. Returns false, and says why, if it names none. */
function addStation() {
  const typed = fields.station.value.trim();
  const station = typed && findStation(state.model.stations, typed);
  fill(byId("event-fault"), typed && !station && `No station is called “${typed}”. Choose one from the list.`);
  if (station) {
    chosen.add(station.station_id);
    fields.station.value = "";
    showChoices();
  }
  return !typed || Boolean(station);
}

/** The request's body. A time that was not touched keeps its offset, which matters when the clocks go back. */
function entered(before) {
  const time = (name) => (fields[name].value === before?.[name].slice(0, 16) ? before[name] : fields[name].value);
  const isClosure = fields.type.value === CLOSURE;
  return {
    kind: isClosure ? CLOSURE : fields.kind.value,
    from: time("from"),
    until: time("until"),
    stations: fields.everywhere.checked ? null : [...chosen],
    extra_trips: isClosure || fields.extra.value === "" ? null : fields.extra.valueAsNumber,
  };
}

/** Opens the form for an event, or with null for a new one. `others` suggest kinds. `onSaved` gets the stored event. */
export function editEvent(event, others, onSaved) {
  const { model, station } = state;
  const id = event?.id ?? `dashboard-${crypto.getRandomValues(new Uint32Array(2)).join("")}`;
  const suggest = (list, values) =>
    fill(
      byId(list),
      values.map((value) => html("option", { value })),
    );
  suggest(
    "event-kinds",
    [...new Set(others.map(({ kind }) => kind))].filter((kind) => kind !== CLOSURE),
  );
  suggest("event-station-labels", model.stations.map(stationLabel));

  form.reset();
  chosen = new Set(event ? event.stations : station && [station]);
  fields.everywhere.checked = event ? !event.stations : !model.stations.length;
  if (event) {
    fields.type.value = event.kind === CLOSURE ? CLOSURE : "event";
    fields.kind.value = event.kind === CLOSURE ? "" : event.kind;
    fields.extra.value = event.extra_trips ?? "";
    for (const name of ["from", "until"]) fields[name].value = event[name].slice(0, 16);
  }
  byId("event-where").hidden = !model.stations.length;
  fill(byId("event-zone"), `Times are in ${model.timezone}.`);
  fill(byId("event-fault"));
  showChoices();

  form.onsubmit = async (submitted) => {
    submitted.preventDefault();
    if (!fields.everywhere.checked && !addStation()) return;
    const body = entered(event);
    if (body.stations?.length === 0) return fill(byId("event-fault"), "Add a station, or tick “All stations”.");
    try {
      const saved = await write("PUT", eventPath(id), body);
      dialog.close();
      onSaved(saved);
    } catch (error) {
      fill(byId("event-fault"), "Not saved. ", plainly(error));
    }
  };
  dialog.showModal();
  form.querySelector("[name=type]:checked").focus();
}

form.onchange = ({ target }) => target === fields.station || showChoices();
fields.station.onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  addStation();
};
byId("add-event-station").onclick = addStation;
byId("cancel-event").onclick = () => dialog.close();
