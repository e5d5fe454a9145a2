"""Each command and the Python API on synthetic towns of three sizes, then real files from import to a served forecast.

python -m benchmarks.commands [--quick]
"""

import tempfile
import time
from pathlib import Path

from benchmarks.measuring import BIKECAST, DATA, measure, parser_for
from tests.servers import serving

DAYS = 56
PYTHON_API = """
import sys, timeit
import bikecast
town = bikecast.load("town", store=sys.argv[1])
print(*sorted(timeit.repeat(town.forecast, number=1, repeat=21))[10::10])
"""
CITIES = {
    "Jersey City": (
        *(DATA / "trips/jersey-city-2021", "--holidays", "US-NJ", "--weather-timezone", "UTC"),
        *("--weather", DATA / "weather/open-meteo-new-york-2016-2022.csv"),
    ),
    "Pittsburgh": (DATA / "trips/pittsburgh-xlsx", "--holidays", "US-PA"),
}


def time_commands(stations, folder):
    trips, data, store = folder / "trips", folder / "data", ("--store", folder / "store")
    commands = {
        "--help": ("--help",),
        "simulate": ("simulate", "--out", folder / "counts", "--stations", stations, "--days", DAYS),
        "simulate --trips": ("simulate", "--out", trips, "--stations", stations, "--days", DAYS, "--trips"),
        "import": ("import", trips, "--out", data, "--timezone", "America/New_York", "--holidays", "US"),
        "train": ("train", data, "--name", "town", *store),
        "backtest --days 7": ("backtest", data, "--days", 7),
        **{
            f"forecast, {kind}": ("forecast", "town", "--out", folder / f"forecast.{kind}", *store)
            for kind in ("csv", "parquet", "json")
        },
        "models list": ("models", "list", *store),
        "models promote": ("models", "promote", "town", "1", *store),
    }
    for label, arguments in commands.items():
        run = measure(*BIKECAST, *arguments)
        print(f"{stations:>5} stations  {label:<20}{run.seconds:7.2f} s{run.peak_mb:7.0f} MB", flush=True)
    usual, first = map(float, measure("-c", PYTHON_API, store[1]).printed.split())
    print(f"{stations:>5} stations  Python API: {1000 * first:.0f} ms the first forecast, then {1000 * usual:.2f} ms")


def time_three_commands(city, folder):
    data, store = folder / "data", folder / "store"
    imported = measure(*BIKECAST, "import", *CITIES[city], "--out", data, "--timezone", "America/New_York")
    trained = measure(*BIKECAST, "train", data, "--name", "city", "--store", store)
    began = time.perf_counter()
    with serving(store) as server:
        stations = server.post("/v1/models/city/forecast", json={}).raise_for_status().json()["stations"]
        served = time.perf_counter() - began
    times = f"import {imported.seconds:.1f} s, train {trained.seconds:.1f} s, serve and forecast {served:.1f} s"
    print(f"{city}: {len(stations)} stations; {times}", flush=True)


def main():
    quick = parser_for(__doc__).parse_args().quick
    for stations in (3,) if quick else (20, 200, 2000):
        with tempfile.TemporaryDirectory() as folder:
            time_commands(stations, Path(folder))
    for city in () if quick else CITIES:
        with tempfile.TemporaryDirectory() as folder:
            time_three_commands(city, Path(folder))


if __name__ == "__main__":
    main()
