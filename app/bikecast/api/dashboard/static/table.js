// The study of a table model: one row that the user fills in, with one of its columns swept over its values.

import { namedColumns } from "./chart.js";
import { field, html, options } from "./dom.js";
import { number, signed, sum } from "./format.js";
import { declare, state, update } from "./state.js";

const STEPS = 21;
const MOST_LEVELS = 60;
const MOST_CAUSES = 6;

declare({ row: { initial: {}, perModel: true, address: true }, swept: { perModel: true, address: true } });

const own = (named, key) => (Object.hasOwn(named, key) ? named[key] : undefined);

/** The typical training row, with what the user has entered. */
const row = () =>
  Object.fromEntries(
    Object.entries(state.model.typical_row).map(([column, typical]) => [column, own(state.row, column) || typical]),
  );

/** A column's categories, or its two values if it is a flag. Other columns have none. */
function levelsOf(column) {
  const { categories, ranges, whole_numbers } = state.model;
  const isFlag = whole_numbers.includes(column) && ranges[column][1] - ranges[column][0] === 1;
  return own(categories, column) ?? (isFlag ? ranges[column].map(String) : null);
}

function sweep(column) {
  const levels = levelsOf(column);
  if (levels) return levels.slice(0, MOST_LEVELS);
  const [low, high] = state.model.ranges[column];
  const isWhole = state.model.whole_numbers.includes(column);
  const count = isWhole && high - low < MOST_LEVELS ? high - low + 1 : STEPS;
  const round = (value) => (isWhole ? Math.round(value) : Number(value.toPrecision(4)));
  return [...new Set(Array.from({ length: count }, (_, step) => round(low + (step * (high - low)) / (count - 1))))];
}

function swept() {
  const { inputs } = state.model;
  const byVariety = () => inputs.toSorted((one, other) => sweep(other).length - sweep(one).length);
  return inputs.includes(state.swept) ? state.swept : byVariety()[0];
}

/** A column's name in the recipe's words. */
function columnName(column) {
  const words = own(state.model.words, column);
  return typeof words === "string" && !words.includes("{}") ? `${words} (${column})` : column;
}

/** A value in the recipe's words, if it has any for it. */
function valueName(column, value) {
  const words = own(state.model.words, column) ?? "";
  if (typeof words !== "string") return own(words, value) ?? String(value);
  return words.includes("{}") ? words.replace("{}", () => value) : String(value);
}

export const title = () => `${state.model.target} by ${columnName(swept())}`;

export function controls() {
  const { inputs, ranges, units, whole_numbers } = state.model;
  const list = (key, pairs, chosen, onchange) => options(html("select", { "data-key": key, onchange }), pairs, chosen);
  const cell = (column) => {
    const onchange = (event) => update({ row: { ...state.row, [column]: event.target.value } });
    const levels = levelsOf(column)?.map((level) => [level, valueName(column, level)]);
    if (levels) return list(column, levels, row()[column], onchange);
    const [step, placeholder] = [whole_numbers.includes(column) ? 1 : "any", state.model.typical_row[column]];
    const seen = ranges[column].map((end) => Number(end.toPrecision(6))).join(" to ");
    return [
      html("input", { type: "number", step, value: row()[column], placeholder, onchange }),
      html("small", { class: "note" }, [seen, own(units, column)].filter(Boolean).join("; ")),
    ];
  };
  const named = inputs.map((column) => [column, columnName(column)]);
  return [
    field(
      "Vary",
      list("vary", named, swept(), (event) => update({ swept: event.target.value })),
    ),
    named.filter(([column]) => column !== swept()).map(([column, name]) => field(name, cell(column))),
  ];
}

export async function study(api, scale_neurons) {
  const { target, classes, units } = state.model;
  const column = swept();
  const values = sweep(column);
  const rows = values.map((value) => ({ ...row(), [column]: value }));
  const [explained, tried] = await Promise.all([
    api.post("explain", { rows }),
    scale_neurons && api.post("activations", { rows, scale_neurons, top: 1 }),
  ]);
  const levels = classes?.length ? classes : null;
  const heights = ({ predictions }) => predictions.map((value) => (levels ? levels.indexOf(value) : value));
  const [plain, mean] = [heights(explained), heights(tried || explained)];
  const before = tried && plain;
  const series = [
    { name: "Prediction", shape: "line", colour: "mean", values: mean },
    ...(before ? [{ name: "Before changes", shape: "dashed", colour: "before", values: before }] : []),
  ];
  const ticks = values.map((value) => valueName(column, value));
  const columns = namedColumns(ticks, (tick) => (values.map(String).includes(tick) ? `${column} ${tick}` : tick));
  const unit = own(units, target) ?? target;
  return {
    request: { rows },
    output: String(levels?.at(-1) ?? target),
    quantity: levels ? `is the probability of ${levels.at(-1)}` : unit,
    heading: column,
    columns,
    usualColumn: plain.indexOf(Math.max(...plain)),
    summary: !levels && { of: (numbers) => sum(numbers) / numbers.length, unit: `${unit} on average` },
    mean,
    before,
    chart: { title: title(), unit, columns, series, levels },
    why: (at) => {
      const output = levels ? explained.predictions[at] : target;
      return why(explained.outputs[output], at, levels ? `the score of ${output} is ` : "");
    },
    notes: [
      "A table model maps one row to one value. The other columns hold the values below, at first their typical ones.",
      own(units, column) && `Unit of ${column}: ${units[column]}.`,
    ],
  };
}

function why({ baseline, effects, output }, at, opening) {
  const largest = Object.entries(effects).sort(([, one], [, other]) => Math.abs(other[at]) - Math.abs(one[at]));
  return {
    lead: `${opening}${number(output[at])} against ${number(baseline)} for the average row`,
    causes: largest.slice(0, MOST_CAUSES).map(([column, effect]) => [column, signed(effect[at]), effect[at] > 0]),
  };
}
