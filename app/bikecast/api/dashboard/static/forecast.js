// The forecast panel. It loads a study, which has one shape for both kinds of model, and shows it.

import { routes } from "./api.js";
import { Chart } from "./line-chart.js";
import * as demand from "./demand.js";
import { button, byId, choice, fill, html } from "./dom.js";
import { change, counted, number, words } from "./format.js";
import { Panel } from "./panel.js";
import { state, update, watch } from "./state.js";
import * as table from "./table.js";
import { addView } from "./views.js";
import { triesWeather } from "./weather.js";

const HOURS = [12, 24, 48, 72].map((hours) => [hours, `${hours} h`]);

const view = addView("forecast", "Forecast");
const panel = new Panel(byId("forecast"));
const chart = new Chart(byId("chart"), (column) => update({ column }));
const kind = () => ({ demand, table })[state.model.kind];
let controlsFor = null;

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
  choice(
    byId("flow"),
    (model.flows ?? []).map((flow) => [flow, words(flow)]),
    state.flow,
    (flow) => update({ flow }),
  );
  choice(byId("hours"), model.flows ? HOURS : [], state.hours, (hours) => update({ hours }));
  panel.load(
    (signal) => kind().study(routes(model, signal), scaleNeurons()),
    (study) => update({ study }),
  );
}

export function total({ value, before, unit }) {
  const moved = value > 0 && before > 0 ? `${change(value / before)} from` : "from";
  return [
    html("b", {}, number(value)),
    ` ${unit} `,
    before > 0 && html("span", { class: "badge" }, `${moved} ${number(before)}`),
  ];
}

function show() {
  const { study, silenced } = state;
  if (!study) return;
  const { counts, band, before, name } = study.chart;
  const legend = {
    counted: counts && "Counted",
    mean: name,
    band: band && "80% band",
    before: before && "Before changes",
  };
  const undo =
    (triesWeather() || silenced.length > 0) &&
    button("Undo changes", () => update({ weather: {}, silenced: [] }), { class: "link" });
  const silence =
    silenced.length > 0 && html("span", { class: "warning" }, `${counted(silenced.length, "neuron")} silenced.`);
  fill(byId("total"), study.figure && total(study.figure), undo);
  fill(
    byId("chart-legend"),
    Object.entries(legend).map(([mark, label]) => label && html("span", { class: `swatch ${mark}` }, label)),
  );
  fill(
    byId("forecast-note"),
    [silence, ...study.notes].map((note) => note && [note, " "]),
  );
  chart.draw(study.chart);
}

function showWhy() {
  const { study, column, silenced } = state;
  if (!study) return;
  const { lead, causes } = study.why(column !== null && column < study.headings.length ? column : study.usualColumn);
  fill(
    byId("why"),
    html("span", {}, lead, silenced.length > 0 && ", with no neuron silenced"),
    causes.map(([name, size, raises]) =>
      html("span", { class: `cause ${raises ? "raises" : "lowers"}` }, name, " ", html("b", {}, size)),
    ),
  );
}

watch(["name"], () => panel.clear());
view.watch(["model", "station", "flow", "hours", "start", "weather", "row", "swept", "silenced"], load);
watch(["study"], show);
watch(["study", "column"], showWhy);
