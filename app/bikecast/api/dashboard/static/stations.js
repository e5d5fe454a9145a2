// The dispatcher's view, and the state that its parts share.

import { declare, state, update, watch } from "./state.js";
import { addView } from "./views.js";

export const WINDOW_HOURS = [3, 6, 12, 24];
const LISTS = ["vans", "moves", "risk", "skipped"];

declare({
  advice: { perModel: true },
  adviceHours: { initial: 12, address: true, valid: (hours) => WINDOW_HOURS.includes(hours) },
  list: { perModel: true, address: true, valid: (list) => LISTS.includes(list) },
  order: { perModel: true, address: true }, // a column's heading, after "-" for the reverse order
  fleet: { perModel: true },
  van: { perModel: true, address: "step" },
});

export const view = addView("stations", "Dispatch", (model) => model.stations?.length > 0);

export const givesAdvice = (model) => model.stations?.length > 0 && model.flows.length === 2;

/** The list that was asked for, or else the vans if there are any. */
export const shownList = () => state.list ?? (state.fleet?.vans.length ? "vans" : "moves");

watch(["model"], () => state.model || update({ advice: null, fleet: null }));
