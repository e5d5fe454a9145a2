// What the user has chosen and what the API has answered. Each view declares its keys, and watches those that it shows.

export const state = {};

/** What `declare` was told of each key. */
export const declared = {};

/**
 * Adds keys to the state, as in `declare({ days: { initial: 7, address: true } })`. Call it as the module loads.
 *
 * - `initial`: the value at first, null if left out.
 * - `perModel`: it starts afresh when another model is chosen.
 * - `address`: the page's address holds it, so it survives a reload and can be sent to someone. With `"step"`, Back
 *   undoes a change of it.
 * - `valid`: whether a value read from an address can be used. Without it, text is, and JSON of `initial`'s kind.
 */
export function declare(keys) {
  for (const [key, rules] of Object.entries(keys)) {
    declared[key] = { initial: null, ...rules };
    state[key] = declared[key].initial;
  }
}

/** The first values of the keys whose rules pass a test. */
export const initial = (chosen) =>
  Object.fromEntries(
    Object.entries(declared)
      .filter(([, rules]) => chosen(rules))
      .map(([key, rules]) => [key, rules.initial]),
  );

const watchers = [];

export const watch = (keys, react) => watchers.push({ keys, react });

export function update(changes) {
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  Object.assign(state, changes);
  for (const { keys, react } of watchers) if (keys.some((key) => changed.includes(key))) react();
}

/** Asks for everything that is shown again. */
export const refresh = () => update({ tick: state.tick + 1 });

declare({
  name: { address: "step" }, // the model that was asked for
  model: { perModel: true }, // its description, new with each refresh; null while there is none
  view: { address: "step" },
  station: { perModel: true, address: "step" },
  tick: { initial: 0 },
  locked: { initial: false },
});
