// Loads the rebalancing advice, and shows its headlines and lists.

import { routes } from "./api.js";
import { button, byId, choice, fill, html } from "./dom.js";
import { age, counted, dateAndHour, hour, number, stationName, sum } from "./format.js";
import { Empty, Panel } from "./panel.js";
import { atRisk, due, failures, risk, RISK_WORDS } from "./risk.js";
import { declare, state, update, watch } from "./state.js";
import { readStock } from "./stock.js";
import { addView } from "./views.js";
import { triedWeather } from "./weather.js";

const HOURS = [3, 6, 12, 24].map((hours) => [hours, `${hours} h`]);
const OLD_STOCK_MS = 15 * 60_000;
const NO_STOCK =
  "Risk and moves need the stock. Choose a GBFS station_status file, with its station_information if you have it, " +
  "or give the server a feed in BIKECAST_GBFS_FEEDS.";

declare({
  stock: { perModel: true },
  advice: { perModel: true },
  adviceHours: { initial: 12, address: true },
  list: { initial: "moves", address: true },
});

const view = addView("stations", "Stations", (model) => model.stations?.length > 0);
const panel = new Panel(byId("advice"));

async function ask(signal) {
  const { model, stock, adviceHours: hours } = state;
  if (model.flows.length < 2) throw new Empty("Risk and moves need a model of both departures and arrivals.");
  if (stock?.fault) throw new Error(stock.fault);
  if (!stock && !model.gbfs_feed) throw new Empty(NO_STOCK);
  const weather = await triedWeather(routes(model, signal), hours + 1);
  const advice = await routes(model, signal).post("rebalance", { hours, weather, ...stock?.documents });
  return { ...advice, fromFile: Boolean(stock), whatIf: weather.length > 0 };
}

function load() {
  choice(byId("advice-hours"), HOURS, state.adviceHours, (adviceHours) => update({ adviceHours }));
  byId("use-feed").hidden = !(state.stock && state.model?.gbfs_feed);
  if (state.model?.stations?.length) panel.load(ask, (advice) => update({ advice }));
}

function showHeadlines() {
  const { advice } = state;
  const having = (kind) => advice.stations.filter((station) => risk(station) === kind).length;
  const headline = (kind, label, value, aside) =>
    html(
      "div",
      { class: `card ${kind}` },
      html("dt", {}, label),
      html("dd", {}, html("b", {}, advice ? number(value()) : "–"), advice && ` ${aside()}`),
    );
  const ofAll = () => `of ${counted(advice.stations.length, "station")}`;
  const overMoves = (name) => () => sum(advice.moves.map((move) => move[name]));
  fill(
    byId("headlines"),
    headline("empty", `Empty within ${state.adviceHours} h`, () => having("empty"), ofAll),
    headline("full", `Full within ${state.adviceHours} h`, () => having("full"), ofAll),
    headline("van", "Bikes to move", overMoves("bikes"), () => `in ${counted(advice.moves.length, "move")}`),
    headline(
      "saved",
      "Failed trips avoided",
      () => Math.round(overMoves("failures_avoided")()),
      () => `of ${number(Math.round(sum(advice.stations.map(failures))))} expected`,
    ),
  );
  fill(
    byId("stock-source"),
    advice && [source(advice), advice.system_shut && badge("System shut"), advice.whatIf && badge("What-if weather")],
  );
}

const badge = (text) => html("span", { class: "badge" }, text);

function source({ stock_as_of: time, fromFile }) {
  const from = `Stock from the ${fromFile ? "file" : "feed"}`;
  if (time && Date.now() - Date.parse(time) < OLD_STOCK_MS) return `${from}, ${hour(time)} `;
  return html(
    "span",
    { class: "warning" },
    time ? `${from} is ${age(time)} old (${dateAndHour(time)}) ` : `${from}, of unknown age `,
  );
}

function showList() {
  const { advice, list, station: chosen } = state;
  if (!advice || !state.model) return choice(byId("advice-list"), []);
  const stations = new Map(advice.stations.map((station) => [station.station_id, station]));
  const names = new Map(state.model.stations.map((station) => [station.station_id, stationName(station)]));
  const isChosen = (...ids) => ids.some((id) => stations.get(id)?.model_station_id === chosen);
  const link = (id, row) => {
    const station = stations.get(id);
    const attributes = {
      class: `place swatch ${risk(station)}`,
      title: stationName(station),
      "data-key": `${row} ${id}`,
    };
    return button(stationName(station), () => update({ station: station.model_station_id }), attributes);
  };
  const when = (time) => html("span", { class: due(time, advice) === "now" ? "warning" : "" }, due(time, advice));
  const line = (marked, ...cells) =>
    html(
      "tr",
      { class: marked ? "chosen" : "" },
      cells.map((cell) => html("td", {}, cell)),
    );
  const lists = {
    moves: {
      label: "Moves",
      headings: ["Bikes", "From", "To", "By", "km", "Avoids"],
      none: "No move is worth the drive.",
      items: advice.moves,
      line: ({ bikes, from, to, by, distance_km, failures_avoided }, row) =>
        line(
          isChosen(from, to),
          html("b", {}, bikes),
          link(from, row),
          link(to, row),
          when(by),
          distance_km?.toFixed(1) ?? "–",
          failures_avoided.toFixed(1),
        ),
    },
    risk: {
      label: "At risk",
      headings: ["Bikes", "Station", "Risk", "Act by", "Target", "Fails"],
      none: "No station is expected to fail a trip.",
      items: atRisk(advice),
      line: (at, row) =>
        line(
          isChosen(at.station_id),
          html("b", {}, at.bikes),
          link(at.station_id, row),
          RISK_WORDS[risk(at)],
          when(at.act_by),
          at.target,
          failures(at).toFixed(1),
        ),
    },
    skipped: {
      label: "Skipped",
      headings: ["Station", "Why it has no advice"],
      none: "No station was skipped.",
      items: advice.skipped,
      line: ({ station_id: id, reason, detail }) => line(false, (reason === "missing" && names.get(id)) || id, detail),
    },
  };
  const tabs = Object.entries(lists).map(([name, { label, items }]) => [name, `${label} ${number(items.length)}`]);
  choice(byId("advice-list"), tabs, list, (name) => update({ list: name }));
  const { headings, items, none, line: lineOf } = lists[list];
  byId("advice-table").className = list;
  fill(
    byId("advice-table"),
    items.length
      ? [
          html(
            "thead",
            {},
            html(
              "tr",
              {},
              headings.map((heading) => html("th", {}, heading)),
            ),
          ),
          html("tbody", {}, items.map(lineOf)),
        ]
      : html("caption", {}, none),
  );
}

watch(["model"], () => state.model || update({ advice: null }));
view.watch(["model", "stock", "adviceHours", "weather"], load);
watch(["model", "advice"], showHeadlines);
watch(["model", "advice", "list", "station"], showList);

byId("choose-stock").onclick = () => byId("stock-files").click();
byId("use-feed").onclick = () => update({ stock: null });
byId("stock-files").onchange = async ({ target }) => {
  if (target.files.length) update({ stock: await readStock([...target.files], state.stock) });
  target.value = ""; // or choosing a newer file of the same name would be no change
};
