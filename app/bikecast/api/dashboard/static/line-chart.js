// A line with its band, beside bars of what was counted. The line starts at column `first`.

import { fill, html, svg } from "./dom.js";
import { number } from "./format.js";

const MARGIN = { top: 18, right: 10, bottom: 22 };
const LETTER_PX = 7;
const TICK_STEPS = [1, 2, 3, 6, 12, 24, 48];

function roundLevels(low, high, most) {
  const rough = (high - low || 1) / most;
  const step = [1, 2, 5, 10].map((unit) => unit * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  return Array.from({ length: Math.max(last - first, 1) + 1 }, (_, level) => (first + level) * step);
}

export class Chart {
  #node;
  #onPoint;
  #data = null;

  /** `onPoint` hears which of the line's columns the pointer is on, or null. */
  constructor(node, onPoint = () => {}) {
    [this.#node, this.#onPoint] = [node, onPoint];
    new ResizeObserver(() => this.#data && this.draw(this.#data)).observe(node);
  }

  draw(data) {
    this.#data = data;
    const { clientWidth: width, clientHeight: height } = this.#node;
    if (!width) return;
    const { names, ticks, tickPhase, first, divider, counts, mean, before, band, levels } = data;
    const values = [0, ...mean, ...(before || []), ...(band?.[1] ?? []), ...(counts || [])];
    const grid = levels?.map((_, level) => level) ?? roundLevels(Math.min(...values), Math.max(...values), height / 36);
    const told = (value) => (levels ? String(levels[value]) : number(value));
    const left = 10 + LETTER_PX * Math.min(14, Math.max(...grid.map((level) => told(level).length)));
    const [right, floor] = [width - MARGIN.right, height - MARGIN.bottom];
    const step = (right - left) / names.length;
    const x = (column) => left + (column + 0.5) * step;
    const y = (value) => floor - ((floor - MARGIN.top) * (value - grid[0])) / (grid.at(-1) - grid[0] || 1);
    const points = (line) => line.map((value, column) => `${x(first + column)},${y(value)}`);
    const tickWidth = 14 + LETTER_PX * Math.max(...ticks.map((tick) => tick.length));
    const every = TICK_STEPS.find((columns) => columns * step >= tickWidth) ?? names.length;
    const edge = x(first - 0.5);

    const cursor = svg("rect", { class: "cursor", y: MARGIN.top, width: step, height: floor - MARGIN.top });
    const tip = html("div", { class: "tip" });
    const onpointermove = (event) => {
      const offset = event.clientX - this.#node.getBoundingClientRect().left;
      const column = Math.max(0, Math.min(names.length - 1, Math.floor((offset - left) / step)));
      const ahead = column - first;
      cursor.setAttribute("x", x(column - 0.5));
      tip.style.left = `${x(column)}px`;
      tip.classList.toggle("leftward", x(column) > width / 2);
      const lines = [
        counts && counts[column] !== null && `Counted ${number(counts[column])}`,
        ahead >= 0 && `${data.name} ${told(mean[ahead])}`,
        ahead >= 0 && band && `80%: ${number(band[0][ahead])} to ${number(band[1][ahead])}`,
        ahead >= 0 && before && `Before changes ${told(before[ahead])}`,
      ];
      fill(
        tip,
        html("b", {}, names[column]),
        lines.map((line) => line && html("div", {}, line)),
      );
      this.#onPoint(ahead >= 0 ? ahead : null);
    };
    const bar = (count, column) =>
      count !== null &&
      svg("rect", { class: "counted", x: x(column - 0.36), y: y(count), width: 0.72 * step, height: y(0) - y(count) });
    const picture = svg(
      "svg",
      {
        width,
        height,
        role: "img",
        "aria-label": `${data.name}, ${names[first]} to ${names.at(-1)}`,
        onpointermove,
        onpointerdown: onpointermove,
      },
      grid.map((level) => [
        svg("line", { class: "grid", x1: left, x2: right, y1: y(level), y2: y(level) }),
        svg("text", { x: left - 6, y: y(level) + 4, "text-anchor": "end" }, told(level)),
      ]),
      ticks.map(
        (tick, column) =>
          (column - tickPhase) % every === 0 &&
          x(column) + tickWidth / 3 < width &&
          svg("text", { x: x(column), y: height - 5, "text-anchor": "middle" }, tick),
      ),
      cursor,
      counts && counts.map(bar),
      band && svg("polygon", { class: "band", points: [...points(band[0]), ...points(band[1]).reverse()].join(" ") }),
      before && svg("polyline", { class: "before", points: points(before).join(" ") }),
      svg("polyline", { class: "mean", points: points(mean).join(" ") }),
      divider && svg("line", { class: "divider", x1: edge, x2: edge, y1: 4, y2: floor }),
      divider && svg("text", { x: edge + 5, y: 12 }, divider),
    );
    fill(this.#node, picture, tip);
  }
}
