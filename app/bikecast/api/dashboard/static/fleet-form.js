// The form in which the fleet is entered.

import { modelPath, write } from "./api.js";
import { button, byId, field, fill, html } from "./dom.js";
import { findStation, stationLabel } from "./format.js";
import { state } from "./state.js";
import { plainly } from "./wording.js";

const MOST_BIKES = 200;
const USUAL_VAN = { capacity: 20, bikes: 0 };

const [dialog, rows] = [byId("fleet-dialog"), byId("fleet-rows")];
const readers = new WeakMap();
let labels = new Map();

/** `isStored` is false for a van that is being added. */
function row(van, isStored) {
  const input = (type, value, rules) => html("input", { type, value: value ?? "", required: "", ...rules });
  const id = input("text", van.id, { maxlength: 100, pattern: ".*\\S.*" });
  const capacity = input("number", van.capacity, { min: 1, max: MOST_BIKES });
  const bikes = input("number", van.bikes, { min: 0, max: MOST_BIKES });
  const place = input("text", labels.get(van.station_id), {
    list: "station-labels",
    placeholder: "Type a name or an id",
  });
  const [from, until] = [van.shift_from, van.shift_until].map((time) =>
    input("time", time?.slice(0, 5), { required: undefined }),
  );
  const node = html("fieldset", { "aria-label": "Van" });
  const remove = () => {
    node.remove();
    byId("add-van").focus();
  };
  node.append(
    field("Name", id),
    field("Holds", capacity),
    field("On board", bikes),
    field("At station", place),
    field("Shift from", from),
    field("Until", until),
    button("Remove", remove, { class: "link" }),
  );
  readers.set(node, () => {
    // What was not touched is left to the server: the driver may have reported a stop while the form was open.
    const given = (input, value) =>
      isStored && id.value === van.id && input.value === input.defaultValue ? null : value;
    const typed = place.value.trim();
    const station = findStation(state.model.stations, typed)?.station_id ?? typed;
    return {
      id: id.value.trim(),
      capacity: capacity.valueAsNumber,
      bikes: given(bikes, bikes.valueAsNumber),
      station_id: given(place, station),
      shift_from: from.value || null,
      shift_until: until.value || null,
    };
  });
  return node;
}

const entries = () => [...rows.children].map((node) => readers.get(node)());

/** Adds a van like the last one, under the first free number. */
function addVan() {
  const vans = entries();
  let number = 1;
  while (vans.some((van) => van.id === String(number))) number += 1;
  const van = { ...USUAL_VAN, ...vans.at(-1), id: String(number), bikes: 0 };
  rows.append(row({ ...van, station_id: van.station_id ?? state.station }, false));
  rows.lastChild.querySelector("input").focus();
}

/** Opens the form. `onSaved` gets the fleet as the server then has it. */
export function editFleet(onSaved) {
  const { fleet, model } = state;
  labels = new Map(model.stations.map((station) => [station.station_id, stationLabel(station)]));
  fill(
    byId("station-labels"),
    [...labels.values()].map((value) => html("option", { value })),
  );
  fill(
    rows,
    fleet.vans.map((van) => row(van, true)),
  );
  fill(byId("fleet-fault"));
  byId("fleet-speed").value = fleet.pace.speed_kmh;
  byId("fleet-form").onsubmit = async (event) => {
    event.preventDefault();
    const pace = { ...fleet.pace, speed_kmh: byId("fleet-speed").valueAsNumber };
    try {
      const saved = await write("PUT", modelPath(model.model, "fleet"), { vans: entries(), pace });
      dialog.close();
      onSaved(saved);
    } catch (error) {
      fill(byId("fleet-fault"), "Not saved. ", plainly(error));
    }
  };
  dialog.showModal();
  if (!fleet.vans.length) addVan();
}

byId("add-van").onclick = addVan;
byId("cancel-fleet").onclick = () => dialog.close();
