// The dispatcher's list of vans, each with its next stop first, and the making of a new plan.

import { call, modelPath, write } from "./api.js";
import { button, byId, fill, html } from "./dom.js";
import { editFleet } from "./fleet-form.js";
import { counted, hour, stationName } from "./format.js";
import { Panel } from "./panel.js";
import { arrival, idleWords, laterStops, planAge, stopsEach, task, vanColour, vanName } from "./route.js";
import { declare, state, update } from "./state.js";
import { pickStation } from "./station.js";
import { givesAdvice, view } from "./stations.js";
import { stockDocuments } from "./stock.js";
import { link } from "./views.js";
import { plainly } from "./wording.js";

const REPLAN_MS = 5 * 60_000;

declare({ replan: { initial: false, perModel: true, address: true } });

const panel = new Panel(byId("vans"));
let isPlanning = false;
let triedAt = 0;

/** Loads the model's fleet into the state, through the panel that shows it. */
export function loadFleet(into) {
  const { model } = state;
  if (model && givesAdvice(model))
    return into.load(
      (signal) => call(modelPath(model.model, "fleet"), signal),
      (fleet) => update({ fleet }),
    );
}

async function plan() {
  if (isPlanning) return;
  [isPlanning, triedAt] = [true, Date.now()];
  fill(byId("plan-fault"));
  showPlan();
  try {
    await write("POST", modelPath(state.name, "fleet/plan"), { ...stockDocuments() });
  } catch (error) {
    fill(byId("plan-fault"), "No new plan. ", plainly(error));
  }
  await loadFleet(panel);
  isPlanning = false;
  showPlan();
}

function planIfDue() {
  const { replan, fleet } = state;
  if (!replan || !fleet?.vans.length) return;
  if (Date.now() - Math.max(triedAt, Date.parse(fleet.planned_at) || 0) >= REPLAN_MS) plan();
}

function card(van, number, vans) {
  const isChosen = van.id === state.van;
  const [next] = van.stops;
  const place = (stop) => {
    const attributes = { class: "place", title: stationName(stop), "data-key": `${van.id} ${stop.arrive}` };
    return button(stationName(stop), () => pickStation(stop.model_station_id), attributes);
  };
  const shown = isChosen ? Infinity : stopsEach(vans);
  const choose = () => update({ van: isChosen ? null : van.id });
  const known = state.model.stations.find((station) => station.station_id === van.station_id) ?? van;
  return html(
    "li",
    { class: `route ${vanColour(number)}${isChosen ? " chosen" : ""}` },
    html(
      "div",
      { class: "bar" },
      button(vanName(van), choose, { class: "van-tag", "aria-pressed": isChosen, "data-key": van.id }),
      html(
        "span",
        { class: "note" },
        `${van.bikes} of ${van.capacity} on board, `,
        van.reported_at ? `last stop ${hour(van.reported_at)}` : `at ${stationName(known)}`,
      ),
      link("Driver's view", { view: "driver", van: van.id, station: null }),
    ),
    next
      ? html("p", { class: "next-stop" }, arrival(next), place(next), html("b", {}, task(next)))
      : html("p", { class: "note" }, idleWords(van)),
    laterStops({ stops: van.stops.slice(0, shown) }, place),
    !isChosen &&
      van.stops.length > 1 &&
      button(`All ${counted(van.stops.length, "stop")}`, choose, { class: "link", "data-key": van.id }),
    van.off_plan && html("p", { class: "warning" }, "It has left its plan: plan again."),
  );
}

function showPlan() {
  const { fleet, model } = state;
  if (!fleet || !model) return;
  byId("plan-bar").hidden = !fleet.vans.length;
  byId("no-fleet").hidden = fleet.vans.length > 0;
  byId("plan").textContent = isPlanning ? "Planning…" : fleet.planned_at ? "Plan again" : "Plan routes";
  byId("replan").checked = state.replan;
  byId("replan").parentElement.hidden = !model.gbfs_feed;
  fill(byId("plan-age"), planAge(fleet));
  fill(byId("routes"), fleet.vans.map(card));
}

view.watch(["model"], () => loadFleet(panel));
view.watch(["fleet", "van", "replan"], showPlan);
view.watch(["fleet", "replan"], planIfDue);
view.watch(["name"], () => fill(byId("plan-fault")));

byId("plan").onclick = plan;
byId("replan").onchange = ({ target }) => update({ replan: target.checked });
byId("edit-fleet").onclick = byId("enter-fleet").onclick = () =>
  editFleet(async (fleet) => {
    update({ fleet, list: "vans" });
    if (fleet.vans.length) await plan();
    byId(fleet.vans.length ? "plan" : "enter-fleet").focus();
  });
