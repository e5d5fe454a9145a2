// A Leaflet map, with streets if the server names a tile server, and the things that are drawn on one.

import "./markup.js";
import "./leaflet/leaflet.js";
import { call } from "./api.js";
import { button, fill, html } from "./dom.js";

const { L } = window;
const CLOSEST_FIT_ZOOM = 16;
const MOST_ZOOM = 19;
const PADDING_PX = [34, 34];

export const isPlaced = (place) => typeof place?.latitude === "number" && typeof place.longitude === "number";
export const position = (place) => L.latLng(place.latitude, place.longitude);

export class StreetMap {
  leaflet;
  #credit = html("p", { class: "credit" });
  #fitted = null;
  #hasStreets = false;

  /** `showAll` is what the *Fit* button does. */
  constructor(node, showAll) {
    const controls = { zoomControl: false, attributionControl: false }; // they write HTML from strings
    // Without animation a zoom is never dropped for coming while another runs.
    const zoom = { zoomSnap: 0.25, trackResize: false, zoomAnimation: false, minZoom: 2, maxZoom: MOST_ZOOM };
    const map = (this.leaflet = L.map(node, { ...controls, ...zoom, center: [0, 0], zoom: 2 }));
    L.control.scale({ imperial: false }).addTo(map);
    const buttons = [
      button("+", () => map.zoomIn(), { "aria-label": "Zoom in" }),
      button("−", () => map.zoomOut(), { "aria-label": "Zoom out" }),
      button("Fit", showAll),
    ];
    node.after(html("div", { class: "choice zoom" }, buttons), this.#credit);
    new ResizeObserver(() => {
      if (!node.clientWidth) return;
      if (this.#fitted) this.fit(this.#fitted);
      else map.invalidateSize({ animate: false });
    }).observe(node);
    map.on("movestart", () => (this.#fitted = null));
  }

  /** Shows these places, and goes on showing them as its size changes, until it is moved. */
  fit(places) {
    if (places.length && this.leaflet.getContainer().clientWidth) {
      this.leaflet.invalidateSize({ animate: false });
      this.leaflet.fitBounds(places.map(position), { padding: PADDING_PX, maxZoom: CLOSEST_FIT_ZOOM, animate: false });
      this.#addStreets();
    }
    this.#fitted = places;
  }

  async #addStreets() {
    if (this.#hasStreets) return;
    this.#hasStreets = true;
    const settings = await call("map").catch(() => null);
    if (!settings) return (this.#hasStreets = false);
    const { tiles, attribution } = settings;
    if (!tiles) return fill(this.#credit, html("span", { title: "BIKECAST_MAP_TILES names one" }, "No street map set"));
    L.tileLayer(tiles, { maxZoom: MOST_ZOOM })
      .on("tileload", () => fill(this.#credit, attribution))
      .on("tileerror", () => fill(this.#credit, "Some streets did not load · ", attribution))
      .addTo(this.leaflet);
  }
}

/** A marker that shows an element. The lists serve the keyboard, so it takes no focus. */
export function pin(place, element, options = {}) {
  const icon = L.divIcon({ html: element, className: "pin", iconSize: [0, 0] });
  return L.marker(position(place), { icon, keyboard: false, interactive: false, ...options });
}

/** A line with an arrowhead at its middle, where no marker covers it. */
export function arrow(from, to, className, weight) {
  const middle = [(from.latitude + to.latitude) / 2, (from.longitude + to.longitude) / 2];
  const style = { className: `arrow ${className}`, weight, interactive: false, smoothFactor: 0, noClip: true };
  return L.polyline([position(from), middle, position(to)], style);
}

/** Returns a function that replaces what it drew on a map the last time. */
export function overlay({ leaflet }) {
  const group = L.layerGroup().addTo(leaflet);
  return (...layers) => {
    group.clearLayers();
    for (const layer of layers.flat(Infinity).filter(Boolean)) group.addLayer(layer);
  };
}
