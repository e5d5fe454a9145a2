"""The stations at which a demand model is least to be trusted."""

import numpy as np

from bikecast.data.system import Station
from bikecast.training.report.accuracy import BREAKDOWN_HEADERS, HeldOutDays, breakdown_cells, loses_to_weekly_mean
from bikecast.training.report.sections import Section, Table
from bikecast.training.report.wording import counted, listed, miss

LISTED, NAMED = 10, 3
# Added to both sides of a ratio, so that a station with three trips does not lead every list.
PRIOR_TRIPS = 20
_NOTABLE_FACTOR = 1.25


def station_label(station: Station) -> str:
    """Returns a station's name and id."""
    named = station.name and station.name != station.station_id
    return f"{station.name} ({station.station_id})" if named else f"station {station.station_id}"


def by_station(days: HeldOutDays) -> list[Section]:
    """Returns the section on stations, if the model has any."""
    if not days.data.stations:
        return []
    sums = days.errors.finest.sum(axis=(0, 1, 3))
    scored = np.flatnonzero(sums.counts)
    sums, labels = sums[scored], [station_label(days.data.stations[station]) for station in scored]
    loss_ratios = (sums.pinball_loss + PRIOR_TRIPS) / (sums.weekly_mean_pinball_loss + PRIOR_TRIPS)
    log_biases = np.abs(np.log((sums.forecast_trips + PRIOR_TRIPS) / (sums.trips + PRIOR_TRIPS)))
    weakest, furthest_off = np.argsort(-loss_ratios).tolist(), np.argsort(-log_biases).tolist()

    lost = [labels[station] for station in weakest if loses_to_weekly_mean(sums[station])]
    finding = f"The weekly mean did better at {len(lost) or 'none'} of {counted(len(labels), 'station')}"
    finding += f"{', above all at' if len(lost) > NAMED else ':'} {listed(lost[:NAMED])}." if lost else "."
    if log_biases[first := furthest_off[0]] >= np.log(_NOTABLE_FACTOR):
        off = miss(sums.forecast_trips[first], sums.trips[first])
        finding += f" The total was furthest off at {labels[first]}: {off}."
    notes = [f"The tables count {days.trips_word} over all held-out days."]
    if unscored := len(days.data.stations) - len(scored):
        notes.append(f"Left out, with no counts on those days: {counted(unscored, 'station')}.")

    rows = [[label, *breakdown_cells(sums[station])] for station, label in enumerate(labels)]

    def table(stations: list[int], caption: str, folded: bool) -> Table:
        return Table(["Station", *BREAKDOWN_HEADERS], [rows[station] for station in stations], caption, folded)

    tables = [
        table(weakest[:LISTED], "Weakest beside the weekly mean", folded=False),
        table(furthest_off[:LISTED], "Totals furthest off", folded=True),
        table(np.argsort(-sums.trips).tolist(), "Every station, busiest first", folded=True),
    ]
    return [Section("stations", "By station", finding, notes, tables=tables)]
