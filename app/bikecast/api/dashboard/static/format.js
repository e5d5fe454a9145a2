// Numbers and times as text. The API's times carry the system's offset, so they are cut, never converted.

export const HOUR_MS = 3_600_000;

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function number(value) {
  const size = Math.abs(value);
  const digits = size >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: size >= 10 ? 3 : 2 };
  return (size < 5e-4 ? 0 : value).toLocaleString("en", digits).replace("-", "−");
}

export const signed = (value) => (value >= 5e-4 ? "+" : "") + number(value);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const change = (factor) => (factor >= 3 ? `×${number(factor)}` : `${signed(Math.round(100 * (factor - 1)))}%`);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

const calendar = (time, parts) =>
  new Date(time.slice(0, 10)).toLocaleDateString("en-GB", { timeZone: "UTC", ...parts });
export const hour = (time) => time.slice(11, 16);
export const weekday = (time) => calendar(time, { weekday: "short" });
export const dayAndHour = (time) => `${weekday(time)} ${hour(time)}`;
export const date = (time) => calendar(time, { day: "numeric", month: "short", year: "numeric" });
export const dateAndHour = (time) => `${date(time)}, ${hour(time)}`;

/** What the system's clock shows at a moment, as YYYY-MM-DDTHH:MM:SS. */
export const localTime = (moment, timeZone) => new Date(moment).toLocaleString("sv", { timeZone }).replace(" ", "T");

/** The span from one time to a later one, or to now. */
export function age(time, later = new Date().toISOString()) {
  const minutes = Math.round((Date.parse(later) - Date.parse(time)) / 60_000);
  if (minutes < 120) return counted(minutes, "minute");
  return minutes < 2880 ? counted(Math.round(minutes / 60), "hour") : counted(Math.round(minutes / 1440), "day");
}

export const stationName = (station) => station.name || station.station_id;

/** Two stations may share a name, so a label to choose by has the id too. */
export const stationLabel = (station) =>
  station.name ? `${station.name} (${station.station_id})` : station.station_id;

/** The station whose label, id or name was typed. A name counts only if no other station has it. */
export function findStation(stations, typed) {
  const named = stations.filter((station) => station.name === typed);
  const exact = stations.find((station) => [stationLabel(station), station.station_id].includes(typed));
  return exact ?? (named.length === 1 ? named[0] : undefined);
}
