// The chosen neuron: its label and weights, and what silencing it does.

import { routes } from "./api.js";
import { Chart } from "./line-chart.js";
import { button, byId, fill, html } from "./dom.js";
import { total } from "./forecast.js";
import { signed } from "./format.js";
import { isSilenced, same } from "./neurons.js";
import { Panel } from "./panel.js";
import { state, update, watch } from "./state.js";
import { triesWeather } from "./weather.js";

const MOST_WEIGHTS = 6;

const panel = new Panel(byId("neuron"));
const chart = new Chart(byId("neuron-chart"));

function weights(title, named) {
  const largest = Object.entries(named)
    .sort(([, one], [, other]) => Math.abs(other) - Math.abs(one))
    .slice(0, MOST_WEIGHTS);
  const peak = Math.abs(largest[0]?.[1]) || 1;
  const line = ([name, weight]) =>
    html(
      "li",
      { class: weight < 0 ? "below" : "above", style: { "--size": `${(100 * Math.abs(weight)) / peak}%` } },
      html("span", { title: name }, name),
      html("b", {}, signed(weight)),
    );
  return html("div", {}, html("h4", {}, title), html("ul", {}, largest.map(line)));
}

function show(answer) {
  const { neuron: which, silenced, study } = state;
  if (!answer || !study) return;
  const neuron = answer.layers[0].neurons[0];
  const silent = isSilenced(which);
  const toggle = () =>
    update({ silenced: silent ? silenced.filter((other) => !same(other, which)) : [...silenced, which] });
  const readsInputs = which.layer === study.shown.layers[0].name;
  fill(
    byId("neuron-head"),
    html(
      "p",
      { class: "note" },
      `${which.layer}, neuron ${which.neuron} · weight to ${study.output} ${signed(neuron.output_weights[study.output])}`,
    ),
    html("h3", {}, neuron.label),
    html(
      "div",
      { class: "bar" },
      button(silent ? "Restore" : "Silence", toggle, { class: "primary", "data-key": "silence" }),
      html("p", {}, study.figure && total(study.figure), triesWeather() && " in the what-if weather"),
    ),
  );
  const { first, names, ticks, tickPhase, mean, before, name, levels } = study.chart;
  chart.draw({
    names: names.slice(first),
    ticks: ticks.slice(first),
    tickPhase: tickPhase - first,
    first: 0,
    mean,
    before,
    name,
    levels,
  });
  fill(
    byId("weights"),
    !readsInputs && weights("Moves most with", neuron.input_effects),
    weights("Largest weights", neuron.weights),
  );
}

watch(["neuron", "study"], () => {
  const { model, neuron, station, study } = state;
  if (neuron && study) panel.load((signal) => routes(model, signal).get("neurons", { ...neuron, station }), show);
  else panel.clear();
});
