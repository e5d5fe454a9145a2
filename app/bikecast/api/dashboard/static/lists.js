// The lists beside the map: the moves, the stations at risk, and those that get no advice.

import { button, byId, choice, fill, html } from "./dom.js";
import { number, stationName } from "./format.js";
import { atRisk, deadline, due, failures, inOrderOfNeed, isDueNow, risk, riskWords, skipReason } from "./risk.js";
import { state, update } from "./state.js";
import { pickStation } from "./station.js";
import { givesAdvice, shownList, view } from "./stations.js";

const ROWS_A_PAGE = 100;

let pages = 1;

/** A column that is sorted by what it shows, unless `by` gives something else. */
const column = (heading, cell, by = cell, title = undefined) => ({ heading, cell, by, title });
const tenths = (heading, value, title) =>
  column(
    heading,
    (row) => value(row)?.toFixed(1) ?? "–",
    (row) => value(row) ?? 0,
    title,
  );

/** Each list's rows in their usual order, its columns, and the model's `stations` that a row is about. */
function lists(advice) {
  const advised = new Map(advice.stations.map((station) => [station.station_id, station]));
  const known = new Map(state.model.stations.map((station) => [station.station_id, station]));
  const link = (name, id, colour, key) =>
    button(name, () => pickStation(id), { class: `place swatch ${colour}`, title: name, "data-key": key });
  const place = (heading, field) => {
    const station = (row) => advised.get(row[field]);
    const cell = (row, at) =>
      link(stationName(station(row)), station(row).model_station_id, risk(station(row)), `${field} ${at}`);
    return column(heading, cell, (row) => stationName(station(row)));
  };
  const when = (heading, field) => {
    const cell = (row) => html("span", { class: isDueNow(row[field], advice) ? "now" : "" }, due(row[field], advice));
    return column(heading, cell, (row) => deadline(row[field]));
  };
  const bikes = column("Bikes", (row) => row.bikes);
  const skippedName = (row) => stationName(known.get(row.model_station_id) ?? row);
  const skippedCell = (row, at) =>
    row.model_station_id ? link(skippedName(row), row.model_station_id, "unknown", at) : row.station_id;
  return {
    moves: {
      label: "Moves",
      none: advice.stations.length ? "No move is worth the drive." : "No station has advice. See Skipped.",
      rows: inOrderOfNeed(advice.moves),
      stations: ({ from, to }) => [from, to].map((id) => advised.get(id).model_station_id),
      columns: [
        when("Due", "by"),
        bikes,
        place("From", "from"),
        place("To", "to"),
        tenths("km", (move) => move.distance_km),
        tenths("Avoids", (move) => move.failures_avoided, "Failed trips that the move avoids"),
      ],
    },
    risk: {
      label: "At risk",
      none: advice.stations.length ? "No station is expected to fail a trip." : "No station has advice. See Skipped.",
      rows: atRisk(advice),
      stations: (row) => [row.model_station_id],
      columns: [
        when("Act by", "act_by"),
        bikes,
        place("Station", "station_id"),
        column("Risk", riskWords),
        column("Target", (row) => row.target),
        tenths("Fails", failures, "Failed trips expected if no bike is moved"),
      ],
    },
    skipped: {
      label: "Skipped",
      none: "No station was skipped.",
      rows: advice.skipped.toSorted((one, other) => !one.model_station_id - !other.model_station_id),
      stations: (row) => [row.model_station_id],
      columns: [column("Station", skippedCell, skippedName), column("Why it has no advice", skipReason)],
    },
  };
}

function sorted({ rows, columns }) {
  const { by } = columns.find(({ heading }) => [heading, `-${heading}`].includes(state.order)) ?? {};
  if (!by) return rows;
  const compare = (one, other) =>
    typeof one === "string" ? one.localeCompare(other, undefined, { numeric: true }) : one - other;
  const direction = state.order.startsWith("-") ? -1 : 1;
  return rows.toSorted((one, other) => direction * compare(by(one), by(other)));
}

function heading({ heading, title }, at) {
  const order = state.order ?? (at === 0 && shownList() !== "skipped" && heading);
  const sort = { [heading]: "ascending", [`-${heading}`]: "descending" }[order];
  const resort = () => update({ order: sort === "ascending" ? `-${heading}` : heading });
  return html("th", { "aria-sort": sort, title }, button(heading, resort));
}

function table(list) {
  const { rows, columns, stations, none } = list;
  if (!rows.length) return html("caption", {}, none);
  const line = (row, at) =>
    html(
      "tr",
      { class: state.station && stations(row).includes(state.station) ? "chosen" : "" },
      columns.map(({ cell }) => html("td", {}, cell(row, at))),
    );
  const more = button(`Show more of the ${number(rows.length)}`, () => (pages += 1) && show(), { class: "link" });
  return [
    html("thead", {}, html("tr", {}, columns.map(heading))),
    html(
      "tbody",
      {},
      sorted(list)
        .slice(0, pages * ROWS_A_PAGE)
        .map(line),
    ),
    rows.length > pages * ROWS_A_PAGE && html("caption", { class: "more" }, more),
  ];
}

function show() {
  const { model, advice, fleet } = state;
  if (!model) return;
  const [name, all] = [shownList(), advice ? lists(advice) : { moves: { label: "Moves" } }];
  const tabs = Object.entries({ ...(givesAdvice(model) && { vans: { label: "Vans", rows: fleet?.vans } }), ...all });
  const label = ({ label, rows }) => (rows ? `${label} ${number(rows.length)}` : label);
  choice(
    byId("advice-list"),
    tabs.map(([list, tab]) => [list, label(tab)]),
    name,
    (list) => update({ list, order: null }),
  );
  byId("work").dataset.list = name;
  fill(byId("advice-table"), advice && name in all && table(all[name]));
}

view.watch(["name", "list", "order", "adviceHours"], () => {
  pages = 1;
  byId("advice-table").parentElement.scrollTop = 0;
});
view.watch(["model", "advice", "fleet", "list", "order", "station", "adviceHours"], show);
