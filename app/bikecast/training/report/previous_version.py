"""A new demand model beside the version that was current when it was trained."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bikecast.data.history import DataSet
from bikecast.training.promotion import HeadToHead, PairedLosses
from bikecast.training.report.sections import Section, Table
from bikecast.training.report.stations import LISTED, PRIOR_TRIPS, station_label
from bikecast.training.report.wording import compared_with, counted, difference, percentage

_ID, _HEADING = "previous", "Beside the version before"


def beside_previous_version(
    data: DataSet, origins: range, head_to_head: HeadToHead | None, objections: Sequence[str]
) -> list[Section]:
    """Returns the section on the version before, if there was one to compare with or to object for."""
    against = f"It should not replace the version before, because {'; '.join(objections)}." if objections else ""
    if head_to_head is None:
        return [Section(_ID, _HEADING, against)] if against else []

    losses = head_to_head.losses
    before = f"version {losses.current_version}"
    change = compared_with(head_to_head.new_loss, head_to_head.current_loss, f"{before}'s")
    finding = f"On the same {counted(head_to_head.days, 'day')}, its error is {change}. {against}".strip()
    notes = [f"The version before is {before}, which was current when this one was trained."]
    if losses.seen_days:
        notes.append(
            f"It had learned from {losses.seen_days} of the days. On those it meets the stored model, which has too,"
            " and on any others the trial. These errors are therefore lower than the ones above."
        )

    def table(first: str, rows: Sequence[tuple[str, Any]], caption: str = "", folded: bool = False) -> Table:
        headers = [first, "Counted", "Error", f"Error of {before}", f"Beside {before}"]
        return Table(headers, [[label, *_cells(losses, chosen)] for label, chosen in rows], caption, folded)

    hour_of_day = data.system.clock.wall_hours(origins.start, 24 * len(origins)).reshape(-1, 24) % 24
    tables = [
        table("Scored", [("All days", ...)]),
        table("Hour", [(f"{hour:02}:00", hour_of_day == hour) for hour in range(24)], "Every hour", folded=True),
    ]
    if losses.stations:
        ratios = (losses.new.sum(axis=(0, 1)) + PRIOR_TRIPS) / (losses.current.sum(axis=(0, 1)) + PRIOR_TRIPS)
        weakest = np.argsort(-ratios)[:LISTED]
        rows = [(station_label(data.stations[losses.stations[series]]), np.s_[..., series]) for series in weakest]
        tables.append(table("Station", rows, f"The stations that are weakest beside {before}", folded=True))
    return [Section(_ID, _HEADING, finding, notes, tables=tables)]


def _cells(losses: PairedLosses, chosen: Any) -> list[str]:
    trips, new, current = (float(values[chosen].sum()) for values in (losses.trips, losses.new, losses.current))
    return [f"{trips:,.0f}", percentage(new, trips), percentage(current, trips), difference(new, current)]
