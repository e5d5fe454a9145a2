// Stock from files that the user chooses: a GBFS station_status, and the documents that may go with it.

import { button, byId, fill, html } from "./dom.js";
import { declare, state, update, watch } from "./state.js";

const MOST_MEGABYTES = 16;

// `stock` has each file's `name` and `document` by its role.
declare({ stock: { initial: {} } });

function role({ data }) {
  if (data?.vehicle_types) return "vehicle_types";
  if (data?.vehicles || data?.bikes) return "vehicle_status";
  const has = (name) => Array.isArray(data?.stations) && data.stations.some((station) => station?.[name] !== undefined);
  if (has("num_bikes_available") || has("num_vehicles_available")) return "station_status";
  return has("lat") ? "station_information" : null;
}

/** Unlike `file.text()`, this goes by the byte-order mark, so it reads what PowerShell saves as UTF-16. */
const text = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });

async function read(file) {
  if (file.size > MOST_MEGABYTES * 2 ** 20) throw new Error(`${file.name} is larger than ${MOST_MEGABYTES} MB.`);
  const document = await text(file)
    .then(JSON.parse)
    .catch((error) => {
      throw new Error(`${file.name} is not JSON: ${error.message}`);
    });
  if (!role(document ?? {})) throw new Error(`${file.name} is not a GBFS station_status or station_information.`);
  return [role(document), { name: file.name, document }];
}

/** The chosen files as the fields of a request, or null if there are none. */
export function stockDocuments() {
  const files = Object.entries(state.stock);
  if (!files.length) return null;
  if (!state.stock.station_status) throw new Error("Choose the station_status file too: it holds the stock.");
  return Object.fromEntries(files.map(([role, { document }]) => [role, document]));
}

const storageKey = () => `bikecast-stock-${state.name}`;
const warn = (text) => fill(byId("stock-fault"), text);

/** Uses these files, and keeps them for a reload of this tab. */
function keep(stock) {
  warn(null);
  sessionStorage.removeItem(storageKey());
  try {
    sessionStorage.setItem(storageKey(), JSON.stringify(stock));
  } catch {
    warn("These files are too large to keep: choose them again after a reload.");
  }
  update({ stock });
}

function show() {
  const files = Object.entries(state.stock);
  const chip = ([role, { name }]) => {
    const remove = () => {
      keep(Object.fromEntries(files.filter(([other]) => other !== role)));
      byId("choose-stock").focus();
    };
    return html(
      "li",
      { title: role },
      html("span", {}, name),
      button("×", remove, { "aria-label": `Remove ${name}`, "data-key": role }),
    );
  };
  fill(byId("stock-list"), files.map(chip));
  byId("use-feed").hidden = !(files.length && state.model?.gbfs_feed);
}

watch(["name"], () => {
  warn(null);
  update({ stock: JSON.parse(sessionStorage.getItem(storageKey())) ?? {} });
});
watch(["stock", "model"], show);

byId("choose-stock").onclick = () => byId("stock-files").click();
byId("use-feed").onclick = () => keep({});
byId("stock-files").onchange = async ({ target }) => {
  const files = [...target.files];
  target.value = ""; // or choosing a newer file of the same name would be no change
  try {
    // Added to the earlier ones, so that only a newer station_status need be chosen the next time.
    keep({ ...state.stock, ...Object.fromEntries(await Promise.all(files.map(read))) });
  } catch (error) {
    warn(error.message);
  }
};
