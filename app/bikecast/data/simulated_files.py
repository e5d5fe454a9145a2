"""A simulated town on disk: as a data set, or as the files that an operator would export."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bikecast.clock import HOUR_SECONDS
from bikecast.data.folder import (
    RATES_FILE,
    new_folder,
    stations_table,
    weather_table,
    write_station_hours,
    write_tables,
)
from bikecast.data.history import FLOWS
from bikecast.data.hourly_weather import Weather
from bikecast.data.simulation import Town


def write_town(town: Town, path: Path, as_trips: bool = False, seed: int = 0) -> None:
    data, history = town.data, town.data.history
    with new_folder(path, data.system) as folder:
        rates = {f"{name}_rate": (town.rates[..., flow], pa.float32()) for flow, name in enumerate(FLOWS)}
        write_station_hours(data, rates, folder / RATES_FILE)
        if not as_trips:
            write_tables(data, folder)
            return
        weather = Weather.of(np.arange(history.first_hour, history.end_hour), history.weather)
        pyarrow.csv.write_csv(weather_table(weather, data.system.clock), folder / "synthetic-weather.csv")
        pyarrow.csv.write_csv(stations_table(data.stations).drop(["aliases"]), folder / "synthetic-stations.csv")
        for month, trips in monthly_trips(town, seed):
            pyarrow.csv.write_csv(
                trips, folder / f"synthetic-trips-{month}.csv", pyarrow.csv.WriteOptions(quoting_style="none")
            )


def monthly_trips(town: Town, seed: int = 0) -> Iterator[tuple[str, pa.Table]]:
    """The town's departures, each sent to a station drawn by that hour's true rates of arrival. Times are local."""
    history, random = town.data.history, np.random.default_rng(seed)
    wall = town.data.system.clock.wall_hours(history.first_hour, len(history.counts) + 1)
    months = wall[:-1].astype("datetime64[h]").astype("datetime64[M]")
    stations, made = stations_table(town.data.stations), 0
    for month in np.unique(months):
        hours = np.flatnonzero(months == month)
        counts = history.counts[hours, :, 0].astype(np.int64)
        at, origins = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), counts.shape[1])
        pull = np.cumsum(town.rates[hours, :, 1], axis=1, dtype=float)
        pull = pull / pull[:, -1:] + np.arange(len(hours))[:, None]
        destinations = np.searchsorted(pull.ravel(), at + random.random(len(at)), "right") % counts.shape[1]
        start = hours[at] * HOUR_SECONDS + random.integers(0, HOUR_SECONDS, len(at))
        end = start + np.clip(random.lognormal(6.4, 0.5, len(at)), 90, HOUR_SECONDS - 1).astype(np.int64)
        order = np.argsort(start, kind="stable")
        table = {"ride_id": pc.utf8_lpad(pa.array(made + 1 + np.arange(len(at))).cast(pa.string()), 16, "0")}
        for name, seconds in (("started_at", start[order]), ("ended_at", end[order])):
            local = wall[seconds // HOUR_SECONDS] * HOUR_SECONDS + seconds % HOUR_SECONDS
            table[name] = pa.array(local, pa.timestamp("s"))
        for side, positions in (("start", origins[order]), ("end", destinations[order])):
            for name, source in {
                "station_id": "station_id",
                "station_name": "name",
                "lat": "latitude",
                "lng": "longitude",
            }.items():
                table[f"{side}_{name}"] = stations[source].take(positions)
        made += len(at)
        yield str(month), pa.table(table)
