// The heat map: a row for each neuron of a layer, those that matter most first, and a column for each hour.

import { routes } from "./api.js";
import { button, byId, choice, fill, html } from "./dom.js";
import { number, sum } from "./format.js";
import { Empty, Panel } from "./panel.js";
import { state, update, watch } from "./state.js";

const ROWS_A_PAGE = 16;
const MOST_HEADINGS = 12;
const ALIKE = 0.985;

const panel = new Panel(byId("neurons"));
let pages = 1;
let folded = true;
let described = { subject: null, neurons: [] };

export const same = (one, other) => one.layer === other?.layer && one.neuron === other?.neuron;
export const isSilenced = (neuron) => state.silenced.some((silent) => same(silent, neuron));

const layerName = () => state.layer ?? state.study.shown.layers.at(-1).name;

function activity(pass, layer, neuron) {
  return pass.layers.find(({ name }) => name === layer).values.map((row) => row[neuron]);
}

/** The API ranks the last layer. An earlier one goes by mean activation times weight to the output, as that does. */
async function ranked(signal) {
  const { study, model, station } = state;
  if (!study) throw new Empty("Nothing to show without a forecast.");
  const layer = layerName();
  if (layer === study.shown.layers.at(-1).name) return study.shown.ranking;
  const subject = JSON.stringify([model.model, model.version, station, layer]);
  if (described.subject !== subject) {
    described = {
      subject,
      neurons: (await routes(model, signal).get("neurons", { layer, station })).layers[0].neurons,
    };
  }
  const importance = ({ neuron, output_weights }) =>
    sum(activity(study.plain, layer, neuron).map(Math.abs)) * Math.abs(output_weights[study.output]);
  const weighed = described.neurons.map((neuron) => ({ ...neuron, importance: importance(neuron) }));
  return weighed.sort((one, other) => other.importance - one.importance);
}

/** Shows each kind of neuron once, since a network has many near copies, and leaves out those that change nothing. */
function fold(neurons, layer) {
  const kinds = [];
  for (const entry of neurons.filter(({ importance }, rank) => importance > 0 || rank === 0)) {
    const which = { layer, neuron: entry.neuron };
    const values = activity(isSilenced(which) ? state.study.plain : state.study.shown, layer, entry.neuron);
    const length = Math.hypot(...values) || 1;
    const shape = values.map((value) => value / length);
    const kind = kinds.find((first) => sum(first.shape.map((value, column) => value * shape[column])) > ALIKE);
    if (kind && !isSilenced(which) && !same(which, state.neuron)) kind.alike += 1;
    else kinds.push({ ...entry, shape, alike: 0 });
  }
  return kinds;
}

function show(neurons) {
  if (!neurons || !state.study) return;
  const { headings, shown } = state.study;
  const [layer, every] = [layerName(), Math.ceil(headings.length / MOST_HEADINGS)];
  const foldable = neurons.length > ROWS_A_PAGE;
  const rows = foldable && folded ? fold(neurons, layer) : neurons;
  const listed = rows.slice(0, pages * ROWS_A_PAGE);
  const link = (label, change) =>
    button(
      label,
      () => {
        change();
        show(neurons);
      },
      { class: "link" },
    );
  choice(
    byId("layer"),
    shown.layers.map(({ name }) => [name, name]),
    layer,
    (name) => update({ layer: name }),
  );
  byId("heat-map").style.setProperty("--columns", headings.length);
  fill(
    byId("heat-map"),
    html(
      "div",
      { class: "heat-row headings" },
      html("span"),
      headings.map((heading, column) => html("i", {}, column % every === 0 && heading)),
    ),
    listed.map(({ neuron, label, alike }) => row({ layer, neuron }, label, alike)),
  );
  fill(
    byId("heat-foot"),
    html("span", { class: "note" }, `${listed.length} of ${neurons.length} neurons, those that matter most first`),
    listed.length < rows.length && link("Show more", () => (pages += 1)),
    foldable && link(folded ? "List every neuron" : "Fold look-alikes", () => (folded = !folded)),
    html(
      "div",
      { class: "legend" },
      html("span", { class: "swatch above" }, "Above zero"),
      html("span", { class: "swatch below" }, "Below zero"),
    ),
  );
  if (state.neuron?.layer !== layer) update({ neuron: { layer, neuron: listed[0].neuron } });
}

function row(which, label, alike) {
  const { plain, shown, chart } = state.study;
  const values = activity(shown, which.layer, which.neuron);
  const peak = Math.max(...[...values, ...activity(plain, which.layer, which.neuron)].map(Math.abs)) || 1;
  const cell = (value, column) =>
    html("i", {
      class: value < 0 ? "below" : "above",
      style: { "--heat": `${Math.round((100 * Math.abs(value)) / peak)}%` },
      title: `${chart.names[chart.first + column]}: ${number(value)}`,
    });
  return html(
    "button",
    {
      class: `heat-row${isSilenced(which) ? " silenced" : ""}`,
      "data-key": which.neuron,
      "aria-pressed": same(which, state.neuron),
      onclick: () => {
        update({ neuron: which });
        byId("neuron").scrollIntoView({ block: "nearest", behavior: "smooth" });
      },
    },
    html(
      "span",
      { title: label },
      html("b", {}, which.neuron),
      " ",
      html("span", {}, label),
      alike > 0 && html("small", {}, ` +${alike} alike`),
    ),
    values.map(cell),
  );
}

watch(["name"], () => panel.clear());
watch(["name", "layer"], () => (pages = 1));
watch(["study", "layer"], () => state.model && panel.load(ranked, show));
watch(["neuron"], () => {
  for (const node of byId("heat-map").querySelectorAll("button"))
    node.ariaPressed = node.dataset.key === String(state.neuron?.neuron);
});
