"""How near the departures that are inferred from the stock come to the true ones, in simulated towns with vans.

python -m benchmarks.inference [--quick]             # the trips of the public sets, and synthetic ones
python -m benchmarks.inference --trips FILE --from DAY [--set NAME=VALUE,NAME=VALUE]...

FILE is a CSV of Citi Bike's Jersey City trips of 2021. Choose settings on days before 14 June, which are not scored.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import PEER_FOLDER, parser_for
from bikecast.data.simulation import simulate
from bikecast.dispatch.plans.request import Pace
from bikecast.dispatch.simulator import Order, Ride, Simulator, trips_from_counts
from bikecast.importing import read_data
from bikecast.live.inference import LONGEST_GAP_MINUTES, UNKNOWN_STOCK, VanRule, infer_trips
from bikecast.training.van_backtest import SHIFT_HOURS, rule_of_thumb

SETS = PEER_FOLDER / "sets"
# The fewest bikes for which a van stops, whether it moves them one by one, and the minutes between samples.
WAYS = {
    "no van": (np.inf, False, 1),
    "van": (3, False, 1),
    "bike by bike": (3, True, 1),
    "any stop": (1, False, 1),
    "5 minutes": (3, False, 5),
}


def drive(town, hours, fewest_bikes=3, bike_by_bike=False):
    """Runs a town by the rule of thumb. Returns its stock at each minute, stations x minutes, and its true counts."""
    clock, stock = town.clock, []
    first = clock.hour_at(town.now)
    for minute in range(60 * hours + 1):
        town.advance(clock.start(first) + 60 * minute)
        stock.append(town.stock.copy())
        if minute % 30 == 0:
            hour = first + minute // 60
            wall_hour, town.pace = clock.time(hour).hour, Pace()
            shift_end = clock.start(hour + SHIFT_HOURS.stop - wall_hour) if wall_hour in SHIFT_HOURS else town.now
            routes = [[o for o in route if abs(o.bikes) >= fewest_bikes] for route in rule_of_thumb(town, shift_end)]
            if bike_by_bike:
                town.pace = Pace(stop_minutes=0)
                routes = [[Order(o.station, np.sign(o.bikes)) for o in r for _ in range(abs(o.bikes))] for r in routes]
            town.assign(routes)
    counts = [(row["departures"], row["arrivals"]) for row in town.take_counts()]
    return np.array(stock).T, np.array(counts).reshape(hours, len(town.ids), 2)


def inferred_counts(stock, every=1, rule=None):
    """Returns hours x stations x flows, each hour from the samples that the service would give it."""
    margin = LONGEST_GAP_MINUTES
    samples = np.full((len(stock), stock.shape[1] + 2 * margin), UNKNOWN_STOCK)
    taken = samples[:, margin:-margin:every]
    taken["bikes"], taken["renting"], taken["returning"] = stock[:, ::every], True, True
    windows = (samples[:, first : first + 61 + 2 * margin] for first in range(0, stock.shape[1] - 1, 60))
    return np.array([infer_trips(window, slice(margin, margin + 60), rule)[0] for window in windows])


def synthetic(trips_an_hour, days, stations=30):
    """Returns a synthetic town's data set and trips, with so many riders at the mean station."""
    town, random = simulate(stations, days, seed=16, end=490_000), np.random.default_rng(16)
    history = replace(town.data.history, counts=random.poisson(town.rates * trips_an_hour / town.rates.mean()))
    return town.data, list(trips_from_counts(history, town.data.system.clock, random))


def recorded(data, frame):
    """Returns the trips of a frame with the columns started, ended, origin and destination."""
    column_of = {station.station_id: column for column, station in enumerate(data.stations)}
    frame = frame[frame.origin.isin(column_of) & frame.destination.isin(column_of)].sort_values("started")
    moments = (frame[name].map(pd.Timestamp.timestamp) for name in ("started", "ended"))
    trips = map(Ride, *moments, frame.origin.map(column_of), frame.destination.map(column_of), strict=True)
    return data, [trip for trip in trips if trip.end > trip.start + 60]


def exported(file, first_day):
    data = read_data(SETS / "jersey2021")
    names = {
        "started_at": "started",
        "ended_at": "ended",
        "start_station_id": "origin",
        "end_station_id": "destination",
    }
    frame = pd.read_csv(file, dtype=str).rename(columns=names)
    for name in ("started", "ended"):
        frame[name] = pd.to_datetime(frame[name]).dt.tz_localize(data.system.timezone, nonexistent="shift_forward")
    return recorded(data, frame[frame.started >= first_day])


def scored_towns(days):
    """Yields each town's name, data set, trips and vans."""
    for rate, vans in ((0.3, 1), (1, 1), (10, 3), (30, 3)):
        yield f"synthetic, {rate}", *synthetic(rate, days), vans
    if SETS.exists():
        for name, vans in (("jersey2021", 1), ("oslo", 4)):
            yield name, *recorded(read_data(SETS / name), pd.read_parquet(SETS / name / "trips.parquet")), vans
        data = read_data(SETS / "manhattan")
        placed = [column for column, s in enumerate(data.stations) if s.capacity and s.latitude is not None]
        history = data.history.between(data.history.end_hour - 24 * 100, data.history.end_hour - 24 * (100 - days))
        history = replace(history, counts=history.counts[:, placed])
        data = replace(data, stations=tuple(data.stations[column] for column in placed))
        yield "manhattan", data, list(trips_from_counts(history, data.system.clock, np.random.default_rng(0))), 3


def report(name, data, trips, vans, days, rule=None):
    """Prints the error of all departures together, in brackets that of each station's hours, and that of every drop."""
    clock, cells = data.system.clock, []
    for fewest_bikes, bike_by_bike, every in WAYS.values():
        town = Simulator(data.stations, clock, clock.hour_at(trips[0].start), trips, vans)
        stock, counts = drive(town, 24 * days, fewest_bikes, bike_by_bike)
        true, errors = counts[..., 0], (inferred_counts(stock, every, rule) - counts)[..., 0]
        drops = (-np.diff(stock[:, ::every])).clip(min=0).sum() / true.sum() - 1
        cells.append(f"{errors.sum() / true.sum():+4.0%} ({np.abs(errors).sum() / true.sum():.0%}) {drops:+4.0%}")
    print(f"{name:16}{true.mean():6.1f}", *(f"{cell:>16}" for cell in cells), flush=True)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--trips", type=Path)
    parser.add_argument("--from", dest="first_day", default="2021-01-01")
    parser.add_argument("--set", action="append", default=[], help="fields of bikecast.live.inference.VanRule")
    options = parser.parse_args()
    days = 1 if options.quick else 7
    print(f"{'departures an hour':>22}", *(f"{way:>16}" for way in WAYS))
    if not options.trips:
        for town in scored_towns(days):
            report(*town, days)
        return
    data, trips = exported(options.trips, options.first_day)
    for setting in ["", *options.set]:
        changes = dict(change.split("=") for change in setting.split(",") if change)
        rule = VanRule(**{name: VanRule.__annotations__[name](value) for name, value in changes.items()})
        report(setting or "defaults", data, trips, 1, days, rule)


if __name__ == "__main__":
    main()
