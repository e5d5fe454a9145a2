// A chart of series over columns, drawn by Plotly, above a legend that gives the figures of one column.
// A click, a tap or the arrow keys pick the column, so no figure needs a mouse.
//
//   new Chart(node, onPick).draw({
//     title: "Departures last week",
//     unit: "departures an hour",
//     columns: hourColumns(times),
//     series: [
//       { name: "Counted", shape: "bars", colour: "counted", values },
//       { name: "Forecast", shape: "line", colour: "mean", values },
//     ],
//   });
//
// A shape is "bars", "hollow" (bars in outline), "line", "dashed", or "band", which runs from `lows` to `values`. A
// colour is a class that sets --colour. A value of null is unknown. Optional: `picked`, a column; `divider`,
// { column, label }; and `levels`, the words that the values 0, 1, ... stand for.

import { fill, html } from "./dom.js";
import { HOUR_MS, date, hour, number, weekday } from "./format.js";

const LETTER_PX = 7;
const LONGEST_TICK = 16;
const CLEAR = "rgba(0,0,0,0)";
const TICK_STEPS = [1, 2, 3, 6, 12, 24, 48, 168];
const KEY_STEPS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, Home: -Infinity, End: Infinity };

/** Columns for the API's times. Ticks follow the wall clock, and the hour that autumn repeats is told apart. */
export function hourColumns(times) {
  const wall = times.map((time) => Date.parse(`${time.slice(0, 13)}:00Z`) / HOUR_MS);
  const turn = (at) => (wall[at] === wall[at + 1] ? " (first)" : wall[at] === wall[at - 1] ? " (second)" : "");
  return times.map((time, at) => ({
    name: `${weekday(time)} ${date(time).slice(0, -5)}, ${hour(time)}${turn(at)}`,
    tick: hour(time) === "00:00" ? weekday(time) : hour(time),
    position: wall[at],
  }));
}

const shortened = (text) => (text.length > LONGEST_TICK ? `${text.slice(0, LONGEST_TICK - 1)}…` : text);

/** Columns that are only names, such as days or categories. */
export const namedColumns = (ticks, name = (tick) => tick) =>
  ticks.map((tick, position) => ({ name: name(tick), tick: shortened(tick), position }));

/** The places of the columns whose ticks fit side by side. */
export function tickedColumns(columns, width) {
  const needed = 12 + LETTER_PX * Math.max(...columns.map(({ tick }) => tick.length));
  const every = TICK_STEPS.find((step) => (step * width) / columns.length >= needed) ?? columns.length;
  const repeats = (at) => every > 1 && columns[at].position === columns[at - 1]?.position;
  return [...columns.keys()].filter((at) => columns[at].position % every === 0 && !repeats(at));
}

// Plotly reads tags and entities in any text.
const asText = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;");

function traces({ shape, values, lows }, color) {
  const common = { y: values, hoverinfo: "none" };
  if (shape === "bars") return [{ ...common, type: "bar", marker: { color } }];
  if (shape === "hollow") return [{ ...common, type: "bar", marker: { color: CLEAR, line: { color, width: 1 } } }];
  const line = (style) => ({ ...common, mode: "lines", line: { color, ...style } });
  if (shape === "line") return [line({ width: 2.5 })];
  if (shape === "dashed") return [line({ width: 1.5, dash: "4px,3px" })];
  // As one outline, since a fill between two lines would run across the unknown columns.
  const known = [...values.keys()].filter((at) => values[at] !== null);
  const back = known.toReversed();
  const outline = { x: [...known, ...back], y: [...known.map((at) => values[at]), ...back.map((at) => lows[at])] };
  return [{ ...line({ width: 0 }), ...outline, fill: "toself", fillcolor: color, opacity: 0.2, hoverinfo: "skip" }];
}

export class Chart {
  #plot = html("div", { class: "plot", role: "slider", tabindex: 0, "aria-valuemin": 0 });
  #readout = html("div", { class: "legend readout" });
  #onPick;
  #data = null;
  #picked = 0;
  #inView = false;

  /** `onPick` hears the column that the user picks. */
  constructor(node, onPick = () => {}) {
    this.#onPick = onPick;
    node.classList.add("chart");
    fill(node, this.#plot, this.#readout);
    this.#plot.onkeydown = (event) => {
      if (!(event.key in KEY_STEPS) || event.altKey) return;
      event.preventDefault();
      this.#choose(this.#picked + KEY_STEPS[event.key]);
    };
    const paint = () => this.#paint();
    new ResizeObserver(paint).observe(this.#plot);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paint);
    // Plotly is large, so it is fetched only once a chart is on the screen.
    new IntersectionObserver((entries) => {
      this.#inView = entries.at(-1).isIntersecting;
      paint();
    }).observe(this.#plot);
  }

  draw(data) {
    this.#data = data;
    this.#plot.ariaLabel = data.title;
    this.#plot.ariaValueMax = data.columns.length - 1;
    this.#pick(data.picked ?? this.#picked);
  }

  #pick(column) {
    this.#picked = Math.max(0, Math.min(this.#data.columns.length - 1, column));
    this.#plot.ariaValueNow = this.#picked;
    this.#plot.ariaValueText = this.#read(this.#picked);
    this.#paint();
  }

  #choose(column) {
    this.#pick(column);
    this.#onPick(this.#picked);
  }

  /** Writes a column's figures into the legend, and returns them as a sentence. */
  #read(column) {
    const { columns, series, levels } = this.#data;
    const told = (value) => (levels ? String(levels[value]) : number(value));
    const entries = series.map(({ name, shape, colour, values, lows }) => {
      const known = values[column] !== null;
      const figure = known && (lows ? `${told(lows[column])} to ${told(values[column])}` : told(values[column]));
      return html("span", { class: `swatch ${shape} ${colour}` }, name, known && [" ", html("b", {}, figure)]);
    });
    fill(this.#readout, html("b", {}, columns[column].name), entries);
    return [...this.#readout.children].map((entry) => entry.textContent).join("; ");
  }

  async #paint() {
    if (!this.#data || !this.#inView) return;
    try {
      await import("./plotly.js");
    } catch {
      return fill(this.#plot, html("p", { class: "note" }, "The chart could not be loaded. Reload the page."));
    }
    if (!this.#plot.clientWidth) return;
    const isNew = !this.#plot.on;
    const colours = [...this.#readout.querySelectorAll(".swatch")].map(
      (swatch) => getComputedStyle(swatch, "::before").backgroundColor,
    );
    const data = this.#data.series.flatMap((series, at) => traces(series, colours[at]));
    Plotly.react(this.#plot, data, this.#layout(), { displayModeBar: false, doubleClick: false, showTips: false });
    if (!isNew) return;
    this.#plot.on("plotly_click", ({ points }) => this.#choose(points[0].x));
    this.#plot.on("plotly_hover", ({ points }) => this.#read(points[0].x));
    this.#plot.on("plotly_unhover", () => this.#read(this.#picked));
  }

  #layout() {
    const { columns, unit, divider, levels } = this.#data;
    const { clientWidth: width, clientHeight: height } = this.#plot;
    const { color, borderColor, fontFamily, fontSize } = getComputedStyle(this.#plot);
    const ticked = tickedColumns(columns, width - 60);
    const upright = (x0, x1) => ({ x0, x1, yref: "paper", y0: 0, y1: 1, layer: "below" });
    const picked = upright(this.#picked - 0.5, this.#picked + 0.5);
    const edge = divider && divider.column - 0.5;
    const label = divider && { text: asText(divider.label), x: edge, xanchor: "left", showarrow: false, borderpad: 0 };
    const axis = { fixedrange: true, automargin: true, zeroline: false };
    return {
      width,
      height,
      margin: { l: 30, r: 16, t: 18, b: 20, pad: 3 },
      font: { color, family: fontFamily, size: parseFloat(fontSize) },
      paper_bgcolor: CLEAR,
      plot_bgcolor: CLEAR,
      showlegend: false,
      barmode: "overlay",
      dragmode: false,
      hovermode: "x",
      xaxis: {
        ...axis,
        range: [-0.5, columns.length - 0.5],
        tickvals: ticked,
        ticktext: ticked.map((at) => asText(columns[at].tick)),
        tickangle: 0,
        showgrid: false,
        showspikes: true,
        spikemode: "across",
        spikecolor: color,
        spikethickness: -1,
      },
      yaxis: {
        ...axis,
        title: { text: asText(unit ?? ""), font: { size: parseFloat(fontSize) }, standoff: 6 },
        rangemode: "tozero",
        gridcolor: borderColor,
        exponentformat: "none",
        separatethousands: true,
        ...(levels && {
          tickvals: [...levels.keys()],
          ticktext: levels.map((level) => asText(shortened(String(level)))),
        }),
      },
      shapes: [
        { ...picked, type: "rect", fillcolor: color, opacity: 0.14, line: { width: 0 } },
        ...(divider ? [{ ...upright(edge, edge), type: "line", line: { color, width: 1, dash: "dot" } }] : []),
      ],
      annotations: divider ? [{ ...label, yref: "paper", y: 1, yanchor: "bottom" }] : [],
    };
  }
}
