// The dispatcher's map: stations coloured by risk, with the vans' routes or the best moves.

import { byId, fill, html } from "./dom.js";
import { counted, stationName } from "./format.js";
import { inOrderOfNeed, isAlarming, risk, riskWords, stockWords } from "./risk.js";
import { routeLayers, stopsEach } from "./route.js";
import { state, update } from "./state.js";
import { shownList, view } from "./stations.js";
import { arrow, isPlaced, overlay, pin, position, StreetMap } from "./street-map.js";

const MOST_ARROWS = 30;
const MARKER_PX = { least: 10, legible: 19, most: 26 };
const REACH_PX = 24; // a finger's: the nearest station within it is picked
const SAMPLED_STATIONS = 100;
const NEAR_METRES = 30_000;

const map = new StreetMap(byId("map"), () => map.fit(mainCluster(placed)));
const { leaflet } = map;
const drawLines = overlay(map);
const markers = new Map();
let placed = [];
let neighbourMetres = 0;
let framed = null;

const quantile = (values, level) =>
  values.toSorted((one, other) => one - other)[Math.floor(level * (values.length - 1))];
const metres = (one, other) => position(one).distanceTo(position(other));

/** The model's stations, where the stock puts them if it does. */
function places() {
  const advised = new Map(state.advice?.stations.map((station) => [station.model_station_id, station]));
  return state.model.stations.map((station) => {
    const advice = advised.get(station.station_id);
    const { latitude, longitude } = advice ?? station;
    return { id: station.station_id, name: stationName(advice ?? station), latitude, longitude, advice };
  });
}

/** Leaves out stations far from all others, as at 0, 0, which would shrink the town to a dot. */
function mainCluster(stations) {
  if (!stations.length) return [];
  const middle = (name) =>
    quantile(
      stations.map((station) => station[name]),
      0.5,
    );
  const centre = { latitude: middle("latitude"), longitude: middle("longitude") };
  const distances = stations.map((station) => metres(station, centre));
  const reach = Math.max(NEAR_METRES, 8 * quantile(distances, 0.8));
  return stations.filter((_, at) => distances[at] <= reach);
}

/** The usual distance from a station to its nearest neighbour. */
function spacing(stations) {
  const sample = stations.filter((_, at) => at % Math.ceil(stations.length / SAMPLED_STATIONS) === 0);
  const nearest = (one) => Math.min(...stations.map((other) => (other === one ? NEAR_METRES : metres(one, other))));
  return quantile(sample.map(nearest), 0.5) ?? 0;
}

function roomPx() {
  const metresAPixel = leaflet.containerPointToLatLng([0, 0]).distanceTo(leaflet.containerPointToLatLng([1, 0]));
  return neighbourMetres / metresAPixel;
}

function sizeMarkers() {
  const size = Math.max(MARKER_PX.least, Math.min(MARKER_PX.most, roomPx()));
  byId("map").style.setProperty("--marker", `${Math.round(size)}px`);
  byId("map").classList.toggle("crowded", size < MARKER_PX.legible);
}

/** Changes each marker in place, since building 2,000 anew every minute would make the page stutter. */
function drawStations() {
  const ids = new Set(placed.map(({ id }) => id));
  for (const [id, { marker }] of markers) if (!ids.has(id)) markers.delete(id) && marker.remove();
  for (const place of placed) {
    const { id, name, advice } = place;
    if (!markers.has(id)) {
      const element = html("span", { "data-station": id });
      markers.set(id, { element, marker: pin(place, element).addTo(leaflet) });
    }
    const { element, marker } = markers.get(id);
    element.className = `station ${risk(advice)}${id === state.station ? " chosen" : ""}`;
    element.textContent = advice?.bikes ?? "";
    element.title = [name, riskWords(advice), advice && stockWords(advice)].filter(Boolean).join("\n");
    marker.setLatLng(position(place)).setZIndexOffset(id === state.station ? 2000 : isAlarming(advice) ? 1000 : 0);
  }
}

function moveLayers() {
  const byStockId = new Map(placed.map((place) => [place.advice?.station_id, place]));
  const moves = inOrderOfNeed(state.advice?.moves ?? []).map((move) => ({
    ...move,
    ends: [move.from, move.to].map((id) => byStockId.get(id)),
  }));
  const isChosen = ({ ends }) => ends.some((end) => end?.id === state.station);
  const drawn = moves.filter((move, rank) => move.ends.every(Boolean) && (rank < MOST_ARROWS || isChosen(move)));
  const others = moves.some(isChosen) ? "faint" : "";
  return {
    layers: drawn.map((move) =>
      arrow(...move.ends, `move ${isChosen(move) ? "chosen" : others}`, 1.5 + Math.min(1.5, move.bikes / 10)),
    ),
    note: drawn.length < moves.length && `${drawn.length} of ${counted(moves.length, "move")} drawn`,
  };
}

const placeOf = (id) => placed.find((place) => place.id === id);
const chosenVan = () => state.fleet?.vans.find((van) => van.id === state.van);

function vanLayers() {
  const [vans, chosen] = [state.fleet?.vans ?? [], chosenVan()];
  const each = stopsEach(vans);
  const stops = (van) => (chosen ? (van === chosen ? Infinity : 0) : each);
  return {
    layers: vans.map((van) => routeLayers(van, placeOf(van.station_id), stops(van))),
    note: !chosen && vans.some((van) => van.stops.length > each) && "Choose a van for its whole route",
  };
}

function draw() {
  if (!state.model?.stations?.length) return;
  const all = places();
  placed = all.filter(isPlaced);
  const near = mainCluster(placed);
  const subject = `${state.name} ${near.length > 0}`;
  if (subject !== framed) neighbourMetres = spacing(near);
  byId("map-frame").classList.toggle("unplaced", !placed.length);
  drawStations();
  const { layers, note } = shownList() === "vans" ? vanLayers() : moveLayers();
  drawLines(layers);
  const notes = [note, near.length < all.length && `${counted(all.length - near.length, "station")} not on the map`];
  const unplaced = "These stations have no positions, so there is no map and moves ignore distance.";
  fill(byId("map-note"), placed.length ? notes.filter(Boolean).join(" · ") : unplaced);
  if (subject !== framed) {
    map.fit(near);
    sizeMarkers();
    showStation();
  }
  framed = subject;
}

/** Brings the chosen station into sight, close enough to read it. */
function showStation() {
  const place = placeOf(state.station);
  if (!place || !byId("map").clientWidth) return;
  const closer = Math.ceil(4 * Math.log2(MARKER_PX.most / roomPx())) / 4;
  const zoom = leaflet.getZoom() + (roomPx() < MARKER_PX.legible ? Math.min(closer, 6) : 0);
  if (zoom > leaflet.getZoom() || !leaflet.getBounds().pad(-0.05).contains(position(place)))
    leaflet.setView(position(place), zoom, { animate: false });
}

function showVan() {
  const van = chosenVan();
  map.fit(van ? [placeOf(van.station_id), ...van.stops].filter(isPlaced) : mainCluster(placed));
}

function pickNearest({ containerPoint }) {
  const away = (place) => leaflet.latLngToContainerPoint(position(place)).distanceTo(containerPoint);
  const [nearest] = placed.filter((place) => away(place) <= REACH_PX).sort((one, other) => away(one) - away(other));
  if (nearest) update({ station: nearest.id === state.station ? null : nearest.id });
}

/** Calls `react` when a key has changed since the last time, and not just because the view was opened again. */
function onChange(key, react) {
  let last = null;
  view.watch([key], () => last !== state[key] && ((last = state[key]), react()));
}

view.watch(["model", "advice", "fleet", "station", "van", "list"], draw);
onChange("station", showStation);
onChange("van", showVan);
leaflet.on("zoomend", sizeMarkers).on("click", pickNearest);
