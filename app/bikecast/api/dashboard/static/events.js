// The list of events and closures, from which they are added, changed and removed.

import { routes, write } from "./api.js";
import { button, byId, fill, html } from "./dom.js";
import { editEvent, eventPath } from "./event-form.js";
import { HOUR_MS, counted, dateAndHour, hour, number, stationName, weekday, words } from "./format.js";
import { Panel } from "./panel.js";
import { state } from "./state.js";
import { plainly } from "./wording.js";

const PAST_DAYS = 7;
const NAMED_STATIONS = 3;

const panel = new Panel(byId("events"));
const message = byId("events-message");
let events = [];

function when({ from, until }) {
  const full = (time) => `${weekday(time)} ${dateAndHour(time)}`;
  return `${full(from)} to ${from.slice(0, 10) === until.slice(0, 10) ? hour(until) : full(until)}`;
}

function where({ stations }) {
  if (!stations) return state.model.stations.length ? "All stations" : "The whole system";
  const name = (id) => stationName(state.model.stations.find((known) => known.station_id === id) ?? { station_id: id });
  const more = stations.length - NAMED_STATIONS;
  return stations.slice(0, NAMED_STATIONS).map(name).join(", ") + (more > 0 ? ` and ${counted(more, "other")}` : "");
}

const isOver = ({ until }) => Date.parse(until) <= Date.now();

/** Says what became of a change, and loads the list again. The focus goes there, as its button may be gone. */
function tell(...content) {
  fill(message, content);
  message.focus();
  load();
}

async function change(request, failure, ...success) {
  try {
    await request;
    tell(success);
  } catch (error) {
    tell(html("span", { class: "fault" }, failure, plainly(error)));
  }
}

function remove({ id, ...event }) {
  const path = eventPath(id);
  const undo = button("Undo", () => change(write("PUT", path, event), "Not put back. ", "Put back."), {
    class: "link",
  });
  change(write("DELETE", path), "Not removed. ", `Removed: ${event.kind}, ${when(event)}. `, undo);
}

const edit = (event) => editEvent(event, events, (saved) => tell(`Saved: ${saved.kind}, ${when(saved)}.`));

function item(event) {
  const action = (label, act) =>
    button(label, () => act(event), {
      class: "link",
      "data-key": label + event.id,
      "aria-label": `${label} ${event.kind}, ${when(event)}`,
    });
  const phase = isOver(event) ? "Over" : Date.parse(event.from) <= Date.now() && "On now";
  const extra = event.extra_trips !== null && ` · ${number(event.extra_trips)} extra trips expected`;
  return html(
    "li",
    { class: isOver(event) ? "over" : undefined },
    html(
      "p",
      {},
      html("b", {}, words(event.kind)),
      " ",
      phase && html("span", { class: "badge" }, phase),
      " ",
      when(event),
    ),
    html("p", { class: "note" }, where(event), extra),
    html("div", { class: "bar" }, action("Change", edit), action("Remove", remove)),
  );
}

function show(answer) {
  events = answer?.events ?? [];
  const listed = [...events.filter((event) => !isOver(event)), ...events.filter(isOver).reverse()];
  fill(byId("event-list"), listed.map(item));
  byId("no-events").hidden = events.length > 0;
}

function load() {
  const from = new Date(Date.now() - PAST_DAYS * 24 * HOUR_MS).toISOString();
  if (state.model) panel.load((signal) => routes(state.model, signal).get("events", { from }), show);
}

/** Keeps the list current while `view` is shown. */
export function watchEvents(view) {
  view.watch(["model"], load);
  view.watch(["name"], () => fill(message));
}

byId("add-event").onclick = () => edit(null);
