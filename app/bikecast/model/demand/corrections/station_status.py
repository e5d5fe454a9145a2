"""Which stations are open, which are new, and how much an id that was not trained on weighs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from bikecast.model.demand.settings import ScreeningSettings

NEVER = 2**40  # an hour later than any other


class Activity(NamedTuple):
    """For each station, when it had trips and rows. Trips while the system was shut are left out."""

    first_trip: Tensor
    """An hour, or NEVER."""
    last_trip: Tensor
    """An hour, or -1."""
    hours_with_trips: Tensor
    hours_with_rows: Tensor
    reports_missed: Tensor
    """The hours since its last row in which most stations had one."""


class Status(NamedTuple):
    """Each has a value for each station."""

    quiet: Tensor
    new: Tensor
    weight: Tensor
    """What its forecast is multiplied by."""
    in_total: Tensor
    """0 for one that is announced and has yet to open, else 1."""


class StationLifecycle(nn.Module):
    """Stations are the trained ones, then those that were added since. A whole system counts as one station."""

    settings: ScreeningSettings
    opened: Tensor
    quiet_since: Tensor

    def __init__(self, settings: ScreeningSettings, opened: Tensor, quiet_since: Tensor) -> None:
        """Each trained station's first counted hour, and the end of its last trip if it had gone quiet, else NEVER."""
        super().__init__()
        self.settings, self.never, self.trained = settings, NEVER, len(opened)
        self.register_buffer("opened", opened)
        self.register_buffer("quiet_since", quiet_since)

    def no_activity(self, stations: int) -> Activity:
        none = torch.zeros(stations, dtype=torch.int64)
        return Activity(none + self.never, none - 1, none, none, none)

    def advance(
        self, earlier: Activity, first_hour: int, has_trips: Tensor, has_row: Tensor, excused: Tensor | None = None
    ) -> Activity:
        """The activity after more hours. The masks are hours x stations, and no row is missed where it is `excused`."""
        hours = has_row.size(0)
        from_first = torch.arange(1, hours + 1, dtype=torch.int32)[:, None]
        until_last_trip, until_last_row = (has_trips * from_first).amax(0), (has_row * from_first).amax(0)
        since_first_trip = (has_trips * from_first.flip(0)).amax(0)
        first_trip = (first_hour + hours - since_first_trip.long()).masked_fill(since_first_trip == 0, self.never)
        last_trip = (first_hour - 1 + until_last_trip.long()).masked_fill(until_last_trip == 0, -1)

        listed = (self.opened < first_hour + hours) & (self.quiet_since == self.never)
        reporting = (has_row[:, : self.trained] & listed).sum(1) >= (listed.sum() / 2).clamp(min=1)
        reports_so_far = torch.cat([torch.zeros(1, dtype=torch.int64), reporting.cumsum(0)])
        missed = reports_so_far[-1] - reports_so_far[until_last_row.long()]
        if excused is not None:
            missed -= (excused & reporting[:, None] & (from_first > until_last_row)).sum(0)
        return Activity(
            first_trip=torch.minimum(earlier.first_trip, first_trip),
            last_trip=torch.maximum(earlier.last_trip, last_trip),
            hours_with_trips=earlier.hours_with_trips + has_trips.sum(0),
            hours_with_rows=earlier.hours_with_rows + has_row.sum(0),
            reports_missed=missed + earlier.reports_missed * (until_last_row == 0),
        )

    def still_quiet(self, activity: Activity, end_hour: int) -> Tensor:
        """Marks the stations that had gone quiet in the training data, and have had no trip since."""
        quiet_since = self._with_added(self.quiet_since, activity.last_trip.size(0))
        return (quiet_since < end_hour - self.settings.silent_hours) & (activity.last_trip < quiet_since)

    def absent(self, activity: Activity, end_hour: int) -> Tensor:
        """Marks the stations whose rows have stopped while the others' go on."""
        has_opened = self._with_added(self.opened, activity.last_trip.size(0)) < end_hour
        return (has_opened | (activity.hours_with_rows > 0)) & (activity.reports_missed >= self.settings.absent_hours)

    def forward(self, activity: Activity, stopped: Tensor, end_hour: int, waited: Tensor) -> Status:
        """The status at `end_hour`.

        `stopped` marks the stations that recent counts show to be shut. `waited` has, for each added station, the
        counted hours since it was announced, or -1 if it never was.
        """
        stations = stopped.size(0)
        added = torch.arange(stations) >= self.trained
        waited = torch.cat([torch.zeros(self.trained, dtype=waited.dtype), waited])
        unopened = added & (waited >= 0) & (activity.hours_with_trips == 0)
        quiet = stopped | self.absent(activity, end_hour) | unopened & (waited >= self.settings.silent_hours)
        opened = torch.where(added, activity.first_trip, self._with_added(self.opened, stations))
        new = opened > max(end_hour - self.settings.new_hours, int(self.opened.min()) + 24)
        weight = torch.ones(stations).masked_fill(quiet, self.settings.quiet_weight)
        weight = torch.where(waited < 0, weight * self.proof(activity, torch.tensor(end_hour)).clamp(min=1e-6), weight)
        return Status(quiet, new, weight, (~unopened).float())

    def proof(self, activity: Activity, end_hour: Tensor) -> Tensor:
        """How far each id has shown itself to be a station, from 0 to 1.

        A feed's slip has trips for an hour or two, and then none. An id earns the hours over which it has had trips,
        at most six for each hour with any, and loses those since its last trip.
        """
        earned = torch.minimum(activity.last_trip - activity.first_trip, 6 * (activity.hours_with_trips - 1))
        return ((earned - (end_hour - activity.last_trip) - 1) / self.settings.proving_hours).clamp(0, 1) ** 2

    def _with_added(self, hours: Tensor, stations: int) -> Tensor:
        return torch.cat([hours, torch.full([stations - self.trained], self.never, dtype=torch.int64)])
