// One van's stops, for its driver's phone: the next in large type, with a button to say that it is done.

import { modelPath, write } from "./api.js";
import { byId, field, fill, html } from "./dom.js";
import { counted, stationName } from "./format.js";
import { Panel } from "./panel.js";
import { arrival, idleWords, laterStops, planAge, routeLayers, task, vanColour, vanName } from "./route.js";
import { state } from "./state.js";
import { givesAdvice } from "./stations.js";
import { isPlaced, overlay, pin, StreetMap } from "./street-map.js";
import { loadFleet } from "./vans.js";
import { addView, link } from "./views.js";
import { plainly } from "./wording.js";

const STOPS_DRAWN = 2;
const DOUBLE_TAP_MS = 1000; // the next stop's button comes up under the same finger

const view = addView("driver", "Driver", givesAdvice);
const panel = new Panel(byId("driver"));
const map = new StreetMap(byId("driver-map"), () => map.fit(drawn));
const draw = overlay(map);
let drawn = [];
let shownStop = null;
let isReporting = false;

async function report(van, stop, moved) {
  if (isReporting) return;
  isReporting = true;
  const pause = new Promise((resolve) => setTimeout(resolve, DOUBLE_TAP_MS));
  byId("next-stop").ariaBusy = "true";
  fill(byId("driver-fault"));
  try {
    const made = {
      van: van.id,
      station_id: stop.model_station_id,
      bikes: van.bikes + (stop.bikes < 0 ? moved : -moved),
    };
    await write("POST", modelPath(state.name, "fleet/stops"), { stops: [made] });
    await loadFleet(panel);
  } catch (error) {
    fill(byId("driver-fault"), "Not sent. ", plainly(error));
  }
  await pause;
  isReporting = false;
  byId("next-stop").ariaBusy = "false";
}

function nextStop(van, stop) {
  const picksUp = stop.bikes < 0;
  const most = picksUp ? van.capacity - van.bikes : van.bikes;
  const moved = html("input", {
    type: "number",
    inputmode: "numeric",
    required: "",
    min: 0,
    max: most,
    value: Math.abs(stop.bikes),
  });
  const onsubmit = (event) => {
    event.preventDefault();
    report(van, stop, moved.valueAsNumber);
  };
  return [
    html("p", { class: "note" }, "Next stop, at ", arrival(stop)),
    html("h3", {}, stationName(stop)),
    html("p", { class: "task" }, task(stop)),
    html("p", {}, `The station should then hold about ${counted(stop.leave_behind, "bike")}.`),
    html(
      "form",
      { onsubmit },
      field(picksUp ? "Picked up" : "Dropped off", moved),
      html("button", { class: "primary", "data-key": "done" }, "Done"),
    ),
  ];
}

function showMap(van) {
  const place = state.model.stations.find((station) => station.station_id === van.station_id);
  const stops = van.stops.slice(0, STOPS_DRAWN).filter(isPlaced);
  drawn = [place, ...stops].filter(isPlaced);
  byId("driver-map").parentElement.hidden = !stops.length;
  draw(
    routeLayers(van, place, STOPS_DRAWN),
    drawn.map((at) => pin(at, html("span", { class: "station fine" }))),
  );
}

function showChoice({ vans }) {
  const choices = vans.map((van, number) =>
    link(vanName(van), { van: van.id }, { class: `van-tag ${vanColour(number)}` }),
  );
  const lead = state.van ? `The fleet has no van called ${state.van}.` : "Which van do you drive?";
  const none = ["No vans yet. ", link("Enter the fleet", { view: "stations", list: "vans" })];
  fill(byId("van-choice"), html("h2", {}, vans.length ? lead : none), choices);
}

function show() {
  const { fleet, model } = state;
  if (!fleet || !model) return;
  const number = fleet.vans.findIndex((van) => van.id === state.van);
  const van = fleet.vans[number];
  const hadFocus = byId("driver").contains(document.activeElement);
  [byId("van-choice").hidden, byId("van-route").hidden] = [Boolean(van), !van];
  if (van) showRoute(van, number);
  else showChoice(fleet);
  if (hadFocus && !document.activeElement.checkVisibility())
    byId(van ? "van-route" : "van-choice")
      .querySelector("a")
      .focus();
}

function showRoute(van, number) {
  byId("van-route").className = vanColour(number);
  fill(
    byId("van-title"),
    html("h2", { class: "van-tag" }, vanName(van)),
    html("span", { class: "note" }, `${van.bikes} of ${van.capacity} on board · `, planAge(state.fleet)),
    link("Another van", { van: null }),
  );
  fill(byId("later-stops"), van.stops.length > 1 && html("h4", {}, "After that"), laterStops(van));
  showMap(van);
  // A refresh must not undo the number that the driver is typing.
  const [next] = van.stops;
  const stop = next ? JSON.stringify([van.id, van.bikes, van.capacity, next.station_id, next.bikes]) : null;
  if (stop && stop === shownStop) return byId("next-stop").querySelector("time").replaceWith(arrival(next));
  shownStop = stop;
  fill(byId("next-stop"), next ? nextStop(van, next) : html("h3", {}, idleWords(van)));
  map.fit(drawn);
}

view.watch(["model"], () => loadFleet(panel));
view.watch(["fleet", "van"], show);
view.watch(["van"], () => fill(byId("driver-fault")));
