// The chosen neuron or group: what it responds to, what it adds, and the curve without it.

import { routes } from "./api.js";
import { Chart } from "./chart.js";
import { button, byId, fill, html } from "./dom.js";
import { moved, pickedColumn } from "./forecast.js";
import { number, signed } from "./format.js";
import { choose, chosenRow, effectOf, isIn, nameOf, silencedIn } from "./neurons.js";
import { Panel } from "./panel.js";
import { state, update, watch } from "./state.js";

const MOST_WEIGHTS = 6;

const weightsPanel = new Panel(byId("weights"));
const chart = new Chart(byId("neuron-chart"), (at) => update({ column: state.effects.study.columns[at].name }));
let weightsFor = null;

/** All but the weights comes from the list's own answer, so the button never acts on a neuron that was shown before. */
function show() {
  if (!state.effects || !state.model) return;
  const { study, layer, predicted } = state.effects;
  const [row, column] = [chosenRow(), pickedColumn(study)];
  const [effect, whole] = [effectOf(row), predicted[study.output]];
  const without = whole.map((value, at) => value - effect[at]);
  const isGroup = row.neurons.length > 1;
  const them = isGroup ? "them" : "it";
  const isSilent = silencedIn(row) === row.neurons.length;
  const toggle = () => {
    const others = state.silenced.filter((silent) => !isIn(row, silent));
    choose(row);
    update({ silenced: isSilent ? others : [...others, ...row.neurons.map((neuron) => ({ layer, neuron }))] });
  };
  const compared = (withIt, withoutIt) => [
    `${number(withIt)} with ${them}, `,
    html("b", {}, number(withoutIt)),
    ` without (${moved(withoutIt, withIt)})`,
  ];
  const fact = (term, ...told) => [html("dt", {}, term), html("dd", {}, told)];
  const { summary } = study;
  const how = `${signed(row.activation[column])}, with a weight of ${signed(row.output_weights[study.output])}`;
  fill(
    byId("neuron-head"),
    html(
      "div",
      { class: "bar" },
      html("h3", {}, `${nameOf(row)} of ${layer}`),
      button(isSilent ? "Restore" : "Silence", toggle, { class: "primary", "data-key": "silence" }),
    ),
    html(
      "dl",
      {},
      fact("Responds to", row.label),
      row.dip_label && fact("Goes below zero", row.dip_label),
      fact("Activation here", how),
      fact(study.columns[column].name, compared(whole[column], without[column])),
      summary && fact(summary.unit, compared(summary.of(whole), summary.of(without))),
      isGroup &&
        fact(
          "Likeness",
          `correlation ${row.likeness.toFixed(2)} `,
          button("List one by one", () => update({ layer, group: row.group }), { class: "link" }),
        ),
    ),
    state.silenced.length > silencedIn(row) &&
      html("p", { class: "note" }, "These figures are with the other silenced neurons restored."),
  );
  const curves = [
    { name: `With ${them}`, values: whole },
    { name: `Without ${them}`, values: without },
  ];
  const [now, otherwise] = isSilent ? curves.toReversed() : curves;
  const series = [
    { ...now, shape: "line", colour: "mean" },
    { ...otherwise, shape: "dashed", colour: "before" },
  ];
  const unit = study.chart.levels ? "probability" : study.chart.unit;
  chart.draw({ title: `With and without ${nameOf(row)}`, unit, columns: study.columns, series, picked: column });
  loadWeights(layer, row);
}

function loadWeights(layer, { neurons }) {
  const { model } = state;
  const subject = JSON.stringify([model.model, model.version, layer, neurons[0], neurons.length > 1]);
  if (subject === weightsFor && byId("weights").dataset.state !== "error") return;
  weightsFor = subject;
  weightsPanel.clear();
  weightsPanel.load(
    (signal) => routes(model, signal).get("neurons", { layer, neuron: neurons[0] }),
    (answer) => {
      if (!answer) return;
      const [{ neuron, input_effects, weights }] = answer.layers[0].neurons;
      fill(
        byId("weights").querySelector(".content"),
        neurons.length > 1 && html("p", { class: "note" }, `Neuron ${neuron} is the most typical of them.`),
        layer !== Object.keys(model.layers)[0] && largest("Moves most with", input_effects),
        largest("Largest weights", weights),
      );
    },
  );
}

function largest(title, named) {
  const listed = Object.entries(named)
    .sort(([, one], [, other]) => Math.abs(other) - Math.abs(one))
    .slice(0, MOST_WEIGHTS);
  const peak = Math.abs(listed[0]?.[1]) || 1;
  const line = ([name, weight]) =>
    html(
      "li",
      { class: weight < 0 ? "lowers" : "raises", style: { "--size": `${(100 * Math.abs(weight)) / peak}%` } },
      html("span", {}, name),
      html("b", {}, signed(weight)),
    );
  return html("div", {}, html("h4", {}, title), html("ul", {}, listed.map(line)));
}

watch(["model"], () => state.model || (weightsFor = null));
watch(["effects", "column", "neuron", "silenced"], show);
