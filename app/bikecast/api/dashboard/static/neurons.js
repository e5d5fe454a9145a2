// The list of a layer's neurons, in groups that respond alike, ranked by what each adds in the picked hour.

import { routes } from "./api.js";
import { tickedColumns } from "./chart.js";
import { button, byId, choice, fill, html, options } from "./dom.js";
import { pickedColumn } from "./forecast.js";
import { counted, number, signed, sum } from "./format.js";
import { Empty, Panel } from "./panel.js";
import { declare, state, update, watch } from "./state.js";

const ROWS_A_PAGE = 10;
const STRIP_PX = 300; // the narrowest that a row of cells gets

declare({
  layer: { perModel: true },
  group: { perModel: true }, // the group whose neurons are listed one by one
  effects: { perModel: true }, // the API's answer, with the `study` and `group` that it is for
  neuron: { perModel: true }, // the key of the row that the user chose
});

const panel = new Panel(byId("neurons"));
let pages = 1;
let loadedFor = null;

const keyOf = ({ neurons }) => `${state.effects.layer} ${neurons.length} from ${neurons[0]}`;

/** What a row adds to the shown output in each column. */
export const effectOf = (row) => row.effects[state.effects.study.output];

export const nameOf = ({ neurons }) => (neurons.length > 1 ? `${neurons.length} neurons` : `Neuron ${neurons[0]}`);

/** Whether an entry of `state.silenced` is one of a row's neurons. */
export const isIn = (row, { layer, neuron }) => layer === state.effects.layer && row.neurons.includes(neuron);
export const silencedIn = (row) => state.silenced.filter((silent) => isIn(row, silent)).length;

function ranked() {
  const column = pickedColumn(state.effects.study);
  return state.effects.groups.toSorted(
    (one, other) => Math.abs(effectOf(other)[column]) - Math.abs(effectOf(one)[column]),
  );
}

/** The row that the user chose, or else the one that matters most. */
export const chosenRow = () => state.effects.groups.find((row) => keyOf(row) === state.neuron) ?? ranked()[0];

/** Keeps to the row that is shown, also when another hour ranks the rows anew. */
export const choose = (row) => update({ neuron: keyOf(row) });

function load() {
  const { model, study, layer, group, tick } = state;
  if (!model) return;
  // Effects are those in the whole network, so silencing a neuron changes none of them.
  const subject =
    study && JSON.stringify([model.model, model.version, study.request, study.output, layer, group, tick]);
  if (subject && subject === loadedFor) return;
  loadedFor = subject;
  const ask = async (signal) => {
    if (!study) throw new Empty("Nothing to show without a forecast.");
    const answer = await routes(model, signal).post("effects", { ...study.request, layer, group });
    if (!answer.groups.length) throw new Empty("No neuron of this layer reaches the output.");
    return { ...answer, study, group };
  };
  panel.load(ask, (effects) => {
    const isAnotherList = effects && state.effects && effects.group !== state.effects.group;
    update({ effects });
    // The button that opened or closed a group is gone, and on a phone the list is out of sight.
    if (isAnotherList) byId("heat-map").querySelector("button").focus();
  });
}

function show() {
  const { effects, model } = state;
  byId("neuron-hour").hidden = !effects;
  if (!effects || !model) return;
  const { columns, heading, quantity, output } = effects.study;
  const column = pickedColumn(effects.study);
  const { name } = columns[column];
  const layers = Object.keys(model.layers).map((layer) => [layer, layer]);
  choice(byId("layer"), layers, effects.layer, (layer) => update({ layer, group: null }));
  fill(byId("neuron-hour").firstElementChild, heading);
  const names = columns.map(({ name }) => [name, name]);
  options(byId("neuron-hour").lastElementChild, names, name);

  const rows = ranked();
  const listed = rows.slice(0, pages * ROWS_A_PAGE);
  const [chosen, ticked] = [chosenRow(), tickedColumns(columns, STRIP_PX)];
  const peak = Math.max(...rows.flatMap((row) => effectOf(row).map(Math.abs))) || 1;
  const neurons = counted(sum(rows.map((row) => row.neurons.length)), "neuron");
  const isGrouped = rows.some((row) => row.neurons.length > 1);
  fill(
    byId("heat-head"),
    effects.group !== null && button("← All groups", () => update({ group: null }), { class: "link" }),
    html(
      "p",
      {},
      `${name}: `,
      html("b", {}, number(effects.predicted[output][column])),
      ` ${quantity}${state.silenced.length ? " with no neuron silenced" : ""}. `,
      `What ${effects.group === null ? "the" : "the group's"} ${neurons} add to that`,
      isGrouped ? `, in ${rows.length} groups that respond alike:` : ":",
    ),
  );
  const ticks = columns.map(({ tick }, at) => html("i", {}, ticked.includes(at) && tick));
  fill(
    byId("heat-map"),
    html("div", { class: "heat-row headings", "aria-hidden": true }, html("span", { class: "strip" }, ticks)),
    listed.map((row) => listRow(row, column, peak, row === chosen)),
  );
  const more = () => {
    pages += 1;
    show();
    byId("heat-map").querySelectorAll("button")[listed.length].focus();
  };
  fill(
    byId("heat-foot"),
    listed.length < rows.length && button(`Show more (${rows.length - listed.length} left)`, more, { class: "link" }),
    html("span", { class: "note" }, "Each figure is what silencing that row alone takes away, so they do not add up."),
    html(
      "div",
      { class: "legend" },
      html("span", { class: "swatch bars raises" }, "Adds"),
      html("span", { class: "swatch bars lowers" }, "Takes away"),
    ),
  );
}

function listRow(row, column, peak, isChosen) {
  const effect = effectOf(row);
  const way = (value) => (value < 0 ? "lowers" : "raises");
  // By the square root, so that small effects still show beside the largest.
  const heat = (value) => ({ "--heat": `${Math.round(100 * Math.sqrt(Math.abs(value) / peak))}%` });
  const cells = effect.map((value, at) =>
    html("i", { class: `${way(value)} ${at === column ? "picked" : ""}`, style: heat(value) }),
  );
  const figure = Number(effect[column].toFixed(peak >= 100 ? 0 : peak >= 10 ? 1 : peak >= 1 ? 2 : 3));
  const silenced = silencedIn(row);
  const dips = row.dip_label && row.activation[column] < 0;
  const onclick = () => {
    choose(row);
    byId("neuron").scrollIntoView({ block: "nearest", behavior: "smooth" });
  };
  return html(
    "button",
    { type: "button", class: "heat-row", "data-key": keyOf(row), "aria-pressed": isChosen, onclick },
    html("b", { class: `effect ${figure ? way(figure) : ""}` }, signed(figure)),
    html(
      "span",
      { class: "about" },
      html("span", {}, dips ? row.dip_label : row.label),
      html(
        "small",
        {},
        nameOf(row),
        dips && `, below zero here; firing: ${row.label}`,
        silenced > 0 && [
          " ",
          html("span", { class: "badge" }, silenced < row.neurons.length && `${silenced} `, "silenced"),
        ],
      ),
    ),
    html("span", { class: "strip" }, cells),
  );
}

byId("neuron-hour").onchange = ({ target }) => update({ column: target.value });
watch(["name"], () => panel.clear());
watch(["model"], () => state.model || (loadedFor = null));
watch(["name", "layer", "group"], () => (pages = 1));
watch(["study", "layer", "group"], load);
watch(["effects", "column", "neuron", "silenced"], show);
