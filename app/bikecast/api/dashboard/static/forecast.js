// The forecast panel. It loads a study, which has one shape for both kinds of model, and shows it.
//
// A study holds the `request` that it answers, the `output` that is shown and its `quantity` in words, the `columns`
// (hours or rows) with the `mean` and the same `before` the user's changes, how to sum them up (`summary`), the
// `chart`, `why(column)`, and `notes`.

import { routes } from "./api.js";
import { Chart } from "./chart.js";
import * as demand from "./demand.js";
import { button, byId, choice, fill, html } from "./dom.js";
import { change, counted, number, signed, words } from "./format.js";
import { Panel } from "./panel.js";
import { declare, state, update, watch } from "./state.js";
import * as table from "./table.js";
import { addView } from "./views.js";
import { triesWeather } from "./weather.js";

const HOURS = [12, 24, 48, 72];

declare({
  flow: { perModel: true, address: true },
  hours: { initial: 24, address: true, valid: (hours) => HOURS.includes(hours) },
  study: { perModel: true },
  column: { perModel: true }, // by name, so that it stays on its hour as time moves on
  silenced: { initial: [], perModel: true },
});

const view = addView("forecast", "Forecast");
const panel = new Panel(byId("forecast"));
const chart = new Chart(byId("chart"), (column) => update({ column: state.study.chart.columns[column].name }));
const kind = () => ({ demand, table })[state.model.kind];
let controlsFor = null;

const placeOf = (name, columns) => columns.findIndex((column) => column.name === name);

/** The study's column that the user picked, or else its highest. */
export function pickedColumn({ columns, usualColumn }) {
  const place = placeOf(state.column, columns);
  return place < 0 ? usualColumn : place;
}

/** How far a figure has moved: in percent, unless that would round to nothing. */
export function moved(value, before) {
  const isTelling = value > 0 && before > 0 && Math.abs(value / before - 1) >= 0.01;
  return isTelling ? change(value / before) : signed(value - before);
}

function scaleNeurons() {
  const scales = {};
  for (const { layer, neuron } of state.silenced) (scales[layer] ??= {})[neuron] = 0;
  return state.silenced.length ? scales : undefined;
}

function load() {
  const { model } = state;
  const subject = model && JSON.stringify([model.model, model.version, state.swept]);
  if (subject !== controlsFor) fill(byId("inputs"), model && kind().controls());
  controlsFor = subject;
  if (!model) return;
  fill(byId("forecast-title"), kind().title());
  const flows = (model.flows ?? []).map((flow) => [flow, words(flow)]);
  choice(byId("flow"), flows, state.flow, (flow) => update({ flow }));
  const windows = model.flows ? HOURS.map((hours) => [hours, `${hours} h`]) : [];
  choice(byId("hours"), windows, state.hours, (hours) => update({ hours }));
  panel.load(
    (signal) => kind().study(routes(model, signal), scaleNeurons()),
    (study) => update({ study }),
  );
}

function total({ summary: { of, unit }, mean, before, beside }) {
  return [
    html("b", {}, number(of(mean))),
    ` ${unit} `,
    before && html("span", { class: "badge" }, `${moved(of(mean), of(before))} from ${number(of(before))}`),
    beside && [" ", html("span", { id: "counted-total" }, `· ${beside}`)],
  ];
}

function show() {
  const { study, silenced } = state;
  if (!study) return;
  const undo = () => update({ weather: {}, recorded: false, silenced: [] });
  const isChanged = Boolean(study.before) || triesWeather();
  fill(byId("total"), study.summary && total(study), isChanged && button("Undo changes", undo, { class: "link" }));
  const silence =
    silenced.length > 0 && html("span", { class: "warning" }, `${counted(silenced.length, "neuron")} silenced.`);
  fill(
    byId("forecast-note"),
    [silence, ...study.notes].map((note) => note && [note, " "]),
  );
}

function showColumn() {
  const { study, silenced } = state;
  if (!study) return;
  const column = pickedColumn(study);
  const { name } = study.columns[column];
  const onChart = placeOf(state.column, study.chart.columns);
  chart.draw({ ...study.chart, picked: onChart < 0 ? placeOf(name, study.chart.columns) : onChart });
  if (onChart >= 0 && name !== state.column) return fill(byId("why"), `${state.column} is before the forecast.`);
  const { lead, causes } = study.why(column);
  fill(
    byId("why"),
    html("span", {}, `${name}: ${lead}`, silenced.length > 0 && ", with no neuron silenced"),
    causes.map(([name, size, raises]) =>
      html("span", { class: `cause ${raises ? "raises" : "lowers"}` }, name, " ", html("b", {}, size)),
    ),
  );
}

watch(["name"], () => panel.clear());
view.watch(["model", "station", "flow", "hours", "start", "weather", "recorded", "row", "swept", "silenced"], load);
watch(["study"], show);
watch(["study", "column"], showColumn);
