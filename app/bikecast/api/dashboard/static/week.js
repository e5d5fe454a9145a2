// Last week: the live score, the hours that were doubted, and how long stations stood empty or full.

import { routes } from "./api.js";
import { Chart, namedColumns } from "./chart.js";
import { byId, fill, html } from "./dom.js";
import { watchEvents } from "./events.js";
import {
  HOUR_MS,
  counted,
  date,
  dateAndHour,
  localTime,
  number,
  percent,
  stationName,
  weekday,
  words,
} from "./format.js";
import { Empty, Panel } from "./panel.js";
import { state } from "./state.js";
import { addView, link } from "./views.js";

const DAYS = 7;
const LISTED = 8;
const SAME_WITHIN = 0.02;
const PRIOR_TRIPS = 20; // added to both losses, so that a station with three trips does not lead the list
const DOUBTS = {
  too_few: "Far too few trips",
  too_many: "Far too many trips",
  shifted: "The counts fit other hours, as if sent in another time zone",
};

const view = addView("week", "Last week", (model) => model.kind === "demand");
const panel = new Panel(byId("week"));
const chart = new Chart(byId("week-chart"));
let scores = null;

const share = (value) => (value === null ? "–" : percent(value));
const hours = (value) => (value === null ? "–" : `${number(Math.round(value * 10) / 10)} h`);
const flows = () => state.model.flows.join(" and ");
const day = (time) => `${weekday(time)} ${Number(time.slice(8, 10))}`;
const offBy = (bias) =>
  Math.abs(bias) < 0.005 ? "Right" : `${percent(Math.abs(bias))} too ${bias > 0 ? "high" : "low"}`;

function besideWeeklyMean(gain) {
  if (gain === null) return "–";
  return Math.abs(gain) <= SAME_WITHIN ? "Level" : `${percent(Math.abs(gain))} ${gain > 0 ? "better" : "worse"}`;
}

function table(headers, rows) {
  const cells = ([first, ...rest]) => [html("th", { scope: "row" }, first), rest.map((cell) => html("td", {}, cell))];
  const head = headers.map((header) => html("th", { scope: "col" }, header));
  const body = rows.map((row) => html("tr", {}, cells(row)));
  return html("table", {}, html("thead", {}, html("tr", {}, head)), html("tbody", {}, body));
}

const note = (...text) => html("p", { class: "note" }, text);

function headlines({ gain, wql, weekly_mean_wql, bias, forecast, counted: trips, empty_hours, full_hours }) {
  const tile = (colour, title, figure, text) =>
    html("div", { class: `card ${colour}` }, html("dt", {}, title), html("dd", {}, html("b", {}, figure), text));
  const stood = (colour, value) =>
    tile(
      colour,
      `Stood ${colour}`,
      hours(value),
      value === null ? "No stock was sampled" : !state.station && "Summed over stations",
    );
  const errors =
    gain === null ? "There is none to compare with" : `Error ${share(wql)} against ${share(weekly_mean_wql)}`;
  const totals = `${number(forecast)} forecast, ${number(trips)} counted`;
  return [
    tile(gain < -SAME_WITHIN ? "before" : "", "Beside the weekly mean", besideWeeklyMean(gain), errors),
    tile("", words(flows()), bias === null ? "–" : offBy(bias), totals),
    state.model.stations.length > 0 && [stood("empty", empty_hours), stood("full", full_hours)],
  ];
}

function showDays({ by_day: days, system }) {
  const series = (name, shape, colour, field) => ({ name, shape, colour, values: days.map((one) => one[field]) });
  byId("week-chart").hidden = days.length < 2; // one point makes no line
  chart.draw({
    title: "Counted and forecast, by day",
    unit: `${flows()} a day`,
    columns: namedColumns(days.map((one) => day(one.date))),
    series: [series("Counted", "bars", "counted", "counted"), series("Forecast", "line", "mean", "forecast")],
  });
  const withStock = state.model.stations.length > 0;
  const row = (one) => [
    [day(one.date), one.hours < 23 && html("span", { class: "note" }, ` (${one.hours} h scored)`)],
    share(one.wql),
    besideWeeklyMean(one.gain),
    ...(withStock ? [hours(one.empty_hours), hours(one.full_hours)] : []),
  ];
  const withoutWeather = days.filter(({ weather }) => weather.typical > 0).length;
  fill(
    byId("week-days"),
    table(["Day", "Error", "Beside the weekly mean", ...(withStock ? ["Empty", "Full"] : [])], days.map(row)),
    note(
      "Each day's forecast is the one from its midnight. The error is how far its hours were off, as a share of the ",
      `trips counted${withStock ? ", station by station" : ""}. The weekly mean is a plain guess: the same hour in the `,
      "four weeks before. ",
      system.coverage_80 !== null &&
        `The system's range for 8 hours in 10 held ${percent(system.coverage_80)} of them. `,
      withoutWeather > 0 &&
        state.model.inputs.length > 0 &&
        `${counted(withoutWeather, "day")} had no weather forecast.`,
    ),
  );
}

function showStations({ by_station: stations, overall }) {
  const known = new Map(state.model.stations.map((station) => [station.station_id, station]));
  const name = ({ station_id: station }) =>
    known.has(station) ? link(stationName(known.get(station)), { station }, { class: "place" }) : station;
  const worst = (size) => stations.filter((one) => size(one) > 0).sort((one, other) => size(other) - size(one));
  const list = (found, headers, row, none) =>
    found.length
      ? [
          table(headers, found.slice(0, LISTED).map(row)),
          found.length > LISTED && note(`And ${number(found.length - LISTED)} more.`),
        ]
      : note(none);

  const stood = worst((one) => one.empty_hours + one.full_hours);
  const unknown = "Not known: it takes a GBFS feed, or the stock posted with the counts.";
  const stoodRow = (one) => [name(one), hours(one.empty_hours), hours(one.full_hours)];
  fill(
    byId("week-stood"),
    list(
      stood,
      ["Station", "Empty", "Full"],
      stoodRow,
      overall.empty_hours === null ? unknown : "No station stood empty or full.",
    ),
  );

  const loss = (one, field) => one[field] * one.counted + PRIOR_TRIPS;
  const lost = worst((one) => (one.gain < -SAME_WITHIN ? loss(one, "wql") / loss(one, "weekly_mean_wql") : 0));
  const lostRow = (one) => [name(one), besideWeeklyMean(one.gain), offBy(one.bias)];
  fill(
    byId("week-weak"),
    list(
      lost,
      ["Station", "Forecast was", "Total was"],
      lostRow,
      overall.gain === null ? "There is no weekly mean to compare with yet." : "At no station.",
    ),
  );
}

/** Joins consecutive hours that were doubted for the same reason. */
function spans(doubts) {
  const found = [];
  for (const { time, reason } of doubts) {
    const last = found.at(-1);
    if (last?.reason === reason && Date.parse(time) === Date.parse(last.time) + last.hours * HOUR_MS) last.hours += 1;
    else found.push({ time, reason, hours: 1 });
  }
  return found;
}

function showDoubts({ doubted_hours: doubts }) {
  const row = ({ time, hours: length, reason }) => [
    `${weekday(time)} ${dateAndHour(time)}`,
    hours(length),
    DOUBTS[reason] ?? reason,
  ];
  fill(
    byId("week-doubts"),
    doubts.length > 0 && table(["From", "For", "Why"], spans(doubts).map(row)),
    note(
      doubts.length
        ? "These counts cannot be true, so forecasts and scores leave them out. Post them again to correct them."
        : "No hour's counts were doubted.",
    ),
  );
}

function show() {
  if (!scores || !state.model) return;
  const { model, station } = state;
  const chosen = model.stations.find((one) => one.station_id === station);
  const figures = chosen ? scores.by_station.find((one) => one.station_id === station) : scores.overall;
  const isOld = scores.last_day < localTime(Date.now() - 24 * HOUR_MS, model.timezone).slice(0, 10);
  fill(
    byId("week-title"),
    html("h2", {}, chosen ? stationName(chosen) : "Whole system"),
    note(
      `${date(scores.first_day)} to ${date(scores.last_day)}`,
      scores.by_day.length < DAYS && `, of which ${counted(scores.by_day.length, "day")} could be scored`,
    ),
    isOld && html("p", { class: "warning" }, "No counts have come since."),
    chosen && link("Whole system", { station: null }),
  );
  fill(byId("week-headlines"), figures ? headlines(figures) : note("This station was not forecast on those days."));
  for (const node of byId("week").querySelectorAll(".of-stations")) node.hidden = !model.stations.length;
  showDays(scores);
  showStations(scores);
  showDoubts(scores);
}

async function ask(signal) {
  const answer = await routes(state.model, signal).get("scores", { days: DAYS });
  if (!answer.last_day)
    throw new Empty("Nothing to score yet. The score begins once trips or counts are posted, or a feed is read.");
  if (!answer.by_day.length)
    throw new Empty(
      "Nothing to score yet. This version has learned from the latest counts, so its score begins with the next day.",
    );
  return answer;
}

function keep(answer) {
  scores = answer;
  show();
}

view.watch(["model"], () => (state.model ? panel.load(ask, keep) : keep(null)));
view.watch(["station"], show);
watchEvents(view);
