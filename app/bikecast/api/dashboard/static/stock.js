// Stock from files that the user chooses: a GBFS station_status, and the documents that may go with it.

const MOST_MEGABYTES = 16;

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
  return [role(document), document];
}

/** Adds to the documents chosen earlier, so that only a newer station_status need be chosen the next time. */
export async function readStock(files, earlier) {
  const documents = { ...earlier?.documents };
  try {
    Object.assign(documents, Object.fromEntries(await Promise.all(files.map(read))));
    return {
      documents,
      fault: documents.station_status ? null : "Choose the station_status file too: it holds the stock.",
    };
  } catch (error) {
    return { documents, fault: error.message };
  }
}
