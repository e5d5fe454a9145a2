// What the user has chosen and what the API has answered. Each view watches the keys that it shows.

/** These belong to one model, and start afresh with the next. */
export const FRESH = {
  model: null,
  station: null,
  flow: null,
  start: null,
  weather: {},
  row: null,
  swept: null,
  stock: null,
  advice: null,
  study: null,
  column: null,
  layer: null,
  neuron: null,
  silenced: [],
};

export const state = { ...FRESH, name: null, tick: 0, locked: false, hours: 24, adviceHours: 12, list: "moves" };

const watchers = [];

export const watch = (keys, react) => watchers.push({ keys, react });

export function update(changes) {
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const { keys, react } of watchers) if (keys.some((key) => changed.includes(key))) react();
}
