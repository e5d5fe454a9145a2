// The only HTML that may be written from a string: Leaflet's two tests of the browser, and the label of its scale.

const ALLOWED = /^(|<svg\/>|<v:shape adj="1"\/>|[\d.]+ k?m)$/;

globalThis.trustedTypes?.createPolicy("default", { createHTML: (text) => (ALLOWED.test(text) ? text : null) });
