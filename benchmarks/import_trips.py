"""`bikecast import` beside pandas' read_csv and groupby, on the same synthetic monthly trip files.

python -m benchmarks.import_trips [--quick] [--trips N] [--folder DIR]

The smaller input is every tenth trip of the larger, so both have the same stations and hours.
"""

import re
import tempfile
from datetime import datetime
from multiprocessing import get_context
from pathlib import Path

from benchmarks.measuring import BIKECAST, measure, parser_for

DAYS = 92
TRIPS_A_STATION_DAY = 64
# pandas at its best: only the columns that it needs, a stated date format, and one file in memory at a time.
PEER = """
import sys, pathlib, pandas as pd
parts = {"departures": [], "arrivals": []}
columns = {"departures": ("started_at", "start_station_id"), "arrivals": ("ended_at", "end_station_id")}
for path in sorted(pathlib.Path(sys.argv[1]).glob("*.csv")):
    only = [name for pair in columns.values() for name in pair] if sys.argv[2] == "needed" else None
    trips = pd.read_csv(path, usecols=only, dtype={"start_station_id": str, "end_station_id": str})
    for flow, (time, station) in columns.items():
        hour = pd.to_datetime(trips[time], format="%Y-%m-%d %H:%M:%S").dt.floor("h")
        parts[flow].append(trips.groupby([hour, station]).size().rename_axis(["time", "station_id"]))
counts = pd.DataFrame({flow: pd.concat(sizes).groupby(level=[0, 1]).sum() for flow, sizes in parts.items()})
print(f"{counts.departures.sum():,.0f} departures")
"""


def write_trips(folder, trips):
    """In Lyft's layout, and shuffled within each month as Lyft's files are."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv

    from bikecast.data.simulated_files import monthly_trips
    from bikecast.data.simulation import SYSTEM, simulate

    stations = -(-trips * 5 // (4 * DAYS * TRIPS_A_STATION_DAY))
    town = simulate(stations, DAYS, end=SYSTEM.clock.hour(datetime(2024, 9, 1)))
    share, random = min(trips / town.data.history.counts[..., 0].sum(dtype=float), 1), np.random.default_rng(0)
    for month, table in monthly_trips(town):
        table = table.take(random.permutation(len(table))[: int(np.ceil(share * len(table)))])
        table = table.add_column(1, "rideable_type", pa.repeat("classic_bike", len(table)))
        table = table.append_column("member_casual", pa.repeat("member", len(table)))
        for size, step in (("all", 1), ("tenth", 10)):
            (folder / size).mkdir(parents=True, exist_ok=True)
            options = pyarrow.csv.WriteOptions(quoting_style="none")
            pyarrow.csv.write_csv(table[::step], folder / size / f"{month}.csv", options)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--trips", type=int, default=10_000_000)
    parser.add_argument("--folder", type=Path, help="keeps the trip files for another run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        if not (folder / "all").exists():
            # In another process, because a child's peak memory starts from its parent's.
            writer = get_context("spawn").Process(
                target=write_trips, args=(folder, 200_000 if options.quick else options.trips)
            )
            writer.start()
            writer.join()
        product = *BIKECAST, "import", "--replace", "--timezone", "America/New_York"
        print(f"{'':34}{'departures':>12}{'seconds':>9}{'CPU s':>8}{'peak MB':>9}{'time ratio':>12}")
        for size in ("tenth", "all"):
            runs = {
                "bikecast import": measure(*product, folder / size, "--out", Path(scratch) / "data"),
                "pandas, all columns": measure("-c", PEER, folder / size, "all"),
                "pandas, only the four it needs": measure("-c", PEER, folder / size, "needed"),
            }
            for name, (seconds, cpu, megabytes, printed) in runs.items():
                departures = re.search(r"([\d,]+) departures", printed)[1]
                ratio = seconds / runs["bikecast import"][0]
                print(f"{name:34}{departures:>12}{seconds:9.1f}{cpu:8.1f}{megabytes:9.0f}{ratio:12.2f}")


if __name__ == "__main__":
    main()
