// The study of a table model: one row that the user fills in, with one of its columns swept over its values.

import { field, html, options } from "./dom.js";
import { number, signed, sum } from "./format.js";
import { state, update } from "./state.js";

const STEPS = 21;
const MOST_CATEGORIES = 60;
const MOST_CAUSES = 6;

const round = (value) => Number(value.toPrecision(4));

function row() {
  const { categories, ranges } = state.model;
  const middling = [
    ...Object.entries(categories).map(([column, names]) => [column, names[Math.floor(names.length / 3)]]),
    // A column that runs from 0 to 1 is mostly a flag, which has no middle.
    ...Object.entries(ranges).map(([column, [low, high]]) => [
      column,
      low === 0 && high === 1 ? 0 : round((low + high) / 2),
    ]),
  ];
  return { ...Object.fromEntries(middling), ...state.row };
}

function swept() {
  const { inputs, categories } = state.model;
  const variety = (column) => categories[column]?.length ?? STEPS;
  return inputs.includes(state.swept) ? state.swept : inputs.toSorted((one, other) => variety(other) - variety(one))[0];
}

function sweep(column) {
  const { categories, ranges } = state.model;
  if (Object.hasOwn(categories, column)) return categories[column].slice(0, MOST_CATEGORIES);
  const [low, high] = ranges[column];
  return Array.from({ length: STEPS }, (_, step) => round(low + (step * (high - low)) / (STEPS - 1)));
}

export const title = () => `${state.model.target} by ${swept()}`;

export function controls() {
  const { inputs, categories } = state.model;
  const list = (key, names, chosen, onchange) =>
    options(
      html("select", { "data-key": key, onchange }),
      names.map((name) => [name, name]),
      chosen,
    );
  const cell = (column) => {
    const onchange = (event) => update({ row: { ...state.row, [column]: event.target.value } });
    if (Object.hasOwn(categories, column)) return list(column, categories[column], row()[column], onchange);
    return html("input", { type: "number", step: "any", value: row()[column], onchange });
  };
  return [
    field(
      "Vary",
      list("vary", inputs, swept(), (event) => update({ swept: event.target.value })),
    ),
    inputs.filter((column) => column !== swept()).map((column) => field(column, cell(column))),
  ];
}

export async function study(api, scale_neurons) {
  const { target, classes } = state.model;
  const column = swept();
  const values = sweep(column);
  const rows = values.map((value) => ({ ...row(), [column]: value }));
  const [plain, tried, explained] = await Promise.all([
    api.post("activations", { rows }),
    scale_neurons && api.post("activations", { rows, scale_neurons }),
    api.post("explain", { rows }),
  ]);
  const levels = classes?.length ? classes : null;
  const heights = ({ predictions }) => predictions.map((value) => (levels ? levels.indexOf(value) : value));
  const [mean, before] = [heights(tried || plain), tried && heights(plain)];
  const average = (numbers) => sum(numbers) / numbers.length;
  const names = values.map((value) => `${column} ${value}`);
  return {
    plain,
    shown: tried || plain,
    output: levels?.at(-1) ?? target,
    headings: values.map(String),
    usualColumn: mean.indexOf(Math.max(...mean)),
    figure: !levels && { value: average(mean), before: before && average(before), unit: `${target} on average` },
    chart: { names, ticks: values.map(String), tickPhase: 0, first: 0, name: "Prediction", mean, before, levels },
    why: (at) => {
      const output = levels ? explained.predictions[at] : target;
      return why(explained.outputs[output], at, `${names[at]}: ${levels ? `the score of ${output} is ` : ""}`);
    },
    notes: ["A table model maps one row to one value. The other columns hold the values below."],
  };
}

function why({ baseline, effects, output }, at, opening) {
  const largest = Object.entries(effects).sort(([, one], [, other]) => Math.abs(other[at]) - Math.abs(one[at]));
  return {
    lead: `${opening}${number(output[at])} against ${number(baseline)} for the average row`,
    causes: largest.slice(0, MOST_CAUSES).map(([column, effect]) => [column, signed(effect[at]), effect[at] > 0]),
  };
}
