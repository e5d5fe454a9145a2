// The API's refusals are written for programmers. This puts those that a dispatcher can meet in a dispatcher's words.

import { Refusal } from "./api.js";

const REWORDINGS = [
  [
    /this is not the stock at start: its stations last reported at \S+ (.+) earlier/,
    "This stock is too old: its stations last reported $1 ago",
  ],
  [
    /this is not the stock at start: its stations' reports are dated \S+ (.+) later/,
    "This stock is dated $1 ahead: check the clock where it was made",
  ],
  [/its stations last reported at \S+ (.+) earlier/, "its stations last reported $1 ago"],
  [/its stations' reports are dated \S+ (.+) later/, "its stations' reports are dated $1 ahead"],
  [/^no station matches/, "This seems to be another system's stock, since no station matches"],
  [/; station_information may hold the other ids/, ". If it is yours, choose its station_information file too"],
  [
    /^(the GBFS feed .*); post the stock in the request, or try again later/,
    "There is no stock, because $1. Choose a stock file, or wait for the feed",
  ],
  [/^give the stock as stations.*/, "There is no stock to plan with. Choose a stock file"],
  [
    /^(station .+ has no position): give it one in the stock.*/,
    "$1, so no route can start there. Put the van at another",
  ],
  [
    /^with no key, .*/,
    "This server takes changes only from its own machine, until it is given a key in BIKECAST_API_KEY",
  ],
  [/; ask for fewer hours.*/, ". Choose fewer hours"],
];

/** An error's message, without the names of a request's fields. */
export function plainly(error) {
  if (!(error instanceof Refusal)) return error.message;
  const detail = error.problem.errors?.[0].detail ?? error.message;
  const text = REWORDINGS.reduce((text, [pattern, words]) => text.replace(pattern, words), detail);
  return text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");
}
