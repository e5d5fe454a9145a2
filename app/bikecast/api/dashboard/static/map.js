// Stations by position, coloured by risk, with the best moves as arrows. It needs no map tiles.

import { byId, fill, svg } from "./dom.js";
import { counted, stationName } from "./format.js";
import { isAlarming, risk, RISK_WORDS } from "./risk.js";
import { state, update, watch } from "./state.js";
import { Viewport } from "./viewport.js";

const MOST_ARROWS = 30;
const LEGIBLE_RADIUS = 9;
const NUDGES = 4;
const SCALE_KM = [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100];

const map = byId("map");
const viewport = new Viewport(map, draw);

function places() {
  const advised = new Map(state.advice?.stations.map((station) => [station.model_station_id, station]));
  return state.model.stations.map((station) => {
    const advice = advised.get(station.station_id);
    const { latitude, longitude } = advice ?? station;
    return {
      id: station.station_id,
      name: stationName(advice ?? station),
      latitude,
      longitude,
      advice,
      risk: risk(advice),
    };
  });
}

function draw() {
  if (!state.model?.stations?.length) return;
  const all = places();
  const placed = all.filter((place) => place.latitude !== null && place.longitude !== null);
  byId("zoom").hidden = !placed.length;
  if (!placed.length) {
    fill(byId("map-note"), "These stations have no positions, so there is no map and moves ignore distance.");
    return fill(map);
  }
  const frame = viewport.project(placed);
  const radius = Math.max(2.5, Math.min(13, frame.spacing / 4.6));
  if (radius >= LEGIBLE_RADIUS) separate(placed.filter(frame.shows), 2 * radius + 2);
  const byStockId = new Map(placed.map((place) => [place.advice?.station_id, place]));
  const moves = (state.advice?.moves ?? []).map((move) => ({
    ...move,
    ends: [byStockId.get(move.from), byStockId.get(move.to)],
  }));
  const isChosen = (move) => move.ends.some((end) => end?.id === state.station);
  const drawn = moves.filter(
    (move, rank) => move.ends.every(Boolean) && (rank < MOST_ARROWS * viewport.zoom || isChosen(move)),
  );
  const inView = placed.filter(frame.shows);
  const urgency = (place) => Number(isAlarming(place.advice));
  const chosen = placed.find((place) => place.id === state.station);
  const unplaced = all.length - placed.filter((place) => !place.astray).length;
  const emphasis = (move) => (isChosen(move) ? "chosen" : moves.some(isChosen) ? "faint" : "");
  fill(
    map,
    grid(frame, placed[0]),
    drawn.map((move) => arrow(move, radius, emphasis(move))),
    inView.sort((one, other) => urgency(one) - urgency(other)).map((place) => marker(place, radius)),
    chosen && svg("circle", { class: "halo", cx: chosen.x, cy: chosen.y, r: radius * 1.2 + 4 }),
  );
  const notes = [
    drawn.length < moves.length && `${drawn.length} of ${moves.length} moves drawn`,
    unplaced > 0 && `${counted(unplaced, "station")} off the map`,
  ];
  fill(byId("map-note"), notes.filter(Boolean).join(" · "));
}

/** Nudges neighbours apart, so that each one's number can be read. */
function separate(places, gap) {
  for (let round = 0; round < NUDGES; round++) {
    places.forEach((one, position) => {
      for (const other of places.slice(position + 1)) {
        const overlap = gap - Math.hypot(other.x - one.x, other.y - one.y);
        if (overlap <= 0) continue;
        const heading = Math.atan2(other.y - one.y, other.x - one.x);
        const [east, south] = [(Math.cos(heading) * overlap) / 2, (Math.sin(heading) * overlap) / 2];
        [one.x, one.y, other.x, other.y] = [one.x - east, one.y - south, other.x + east, other.y + south];
      }
    });
  }
}

function grid({ width, height, pxPerKm }, anchor) {
  const km = SCALE_KM.find((length) => length * pxPerKm >= 45) ?? SCALE_KM.at(-1);
  const side = km * pxPerKm;
  return [
    svg(
      "pattern",
      { id: "squares", x: anchor.x, y: anchor.y, width: side, height: side, patternUnits: "userSpaceOnUse" },
      svg("path", { class: "grid", d: `M0.5 ${side}V0.5H${side}` }),
    ),
    svg("rect", { width, height, fill: "url(#squares)" }),
    svg("path", { class: "scale", d: `M12 ${height - 16}v5h${side}v-5` }),
    svg("text", { x: 17, y: height - 17 }, km < 1 ? `${1000 * km} m` : `${km} km`),
  ];
}

const room = ({ usable_docks: docks }) => (docks === null ? ", no limit" : ` in ${counted(docks, "dock")}`);

function marker({ id, name, x, y, advice, risk }, usual) {
  const radius = isAlarming(advice) ? usual : 0.85 * usual;
  const onclick = () => update({ station: id === state.station ? null : id });
  const stock = advice ? `, ${counted(advice.bikes, "bike")}${room(advice)}` : "";
  return svg(
    "g",
    { class: `station ${risk}`, transform: `translate(${x} ${y})`, onclick, "data-station": id },
    svg("title", {}, `${name}\n${RISK_WORDS[risk]}${stock}`),
    // A full station is square, so that colour is not the only sign.
    svg("rect", {
      x: -radius,
      y: -radius,
      width: 2 * radius,
      height: 2 * radius,
      rx: risk === "full" ? radius / 3 : radius,
    }),
    advice && usual >= LEGIBLE_RADIUS && svg("text", { "font-size": radius }, advice.bikes),
  );
}

function arrow({ ends: [from, to], bikes }, radius, emphasis) {
  const [east, south] = [to.x - from.x, to.y - from.y];
  const bend = [from.x + east / 2 - south / 6, from.y + south / 2 + east / 6];
  const heading = Math.atan2(to.y - bend[1], to.x - bend[0]);
  const weight = Math.min(4.5, 0.9 + bikes / 5) * Math.min(1, 0.5 + radius / 20);
  const short = (distance) => `${to.x - distance * Math.cos(heading)} ${to.y - distance * Math.sin(heading)}`;
  const head = 5 + 1.5 * weight;
  return svg(
    "g",
    { class: `move ${emphasis}` },
    svg("title", {}, `${counted(bikes, "bike")} from ${from.name} to ${to.name}`),
    svg("path", { d: `M${from.x} ${from.y}Q${bend} ${short(radius + head)}`, "stroke-width": weight }),
    svg("polygon", {
      points: `0,0 ${-head},${head / 2} ${-head},${-head / 2}`,
      transform: `translate(${short(radius + 1)}) rotate(${(heading * 180) / Math.PI})`,
    }),
  );
}

watch(["name"], () => viewport.zoomBy(0));
watch(["model", "advice", "station"], draw);
new ResizeObserver(draw).observe(byId("map-frame"));
byId("zoom-in").onclick = () => viewport.zoomBy(1.6);
byId("zoom-out").onclick = () => viewport.zoomBy(1 / 1.6);
byId("zoom-fit").onclick = () => viewport.zoomBy(0);
