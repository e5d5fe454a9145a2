"""Takes events, closures and new stations out of past counts, and puts them into forecasts.

The networks and the corrections know ordinary demand alone. A forecast then gets, in this order, the new stations, the
crowds and the closures.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from bikecast.model.demand.corrections.screening import both_flows
from bikecast.model.demand.corrections.station_status import Activity, Status
from bikecast.model.demand.events.crowds import Crowd, Crowds
from bikecast.model.demand.events.spans import EventSpan, during, hour_bounds
from bikecast.model.demand.events.substitution import Closing, Newcomers, Substitution
from bikecast.model.demand.inputs.hours import Hours, first_hour_of
from bikecast.model.demand.settings import DemandSettings


class Schedule(NamedTuple):
    """What is special about some coming hours, closures aside."""

    in_total: Tensor
    """hours x stations: 0 for a station that has yet to open, else 1."""
    in_service: Tensor
    """The same, and next to 0 for a quiet one."""
    newcomers: Newcomers | None
    crowd: Crowd | None


class EventEffects(nn.Module):
    """Means are batch x hours x series x flows. `positions` has a row for each station, or one for a whole system."""

    quiet_since: Tensor

    def __init__(self, settings: DemandSettings, quiet_since: Tensor, has_stations: bool) -> None:
        """`quiet_since` is `StationLifecycle`'s."""
        super().__init__()
        self.substitution, self.crowds = Substitution(settings.substitution), Crowds(settings.crowds)
        self.trained, self.has_stations = len(quiet_since), has_stations
        self.silent_hours = settings.screening.silent_hours
        self.register_buffer("quiet_since", quiet_since, persistent=False)

    def openings(self, events: list[EventSpan], stations: int, never: int) -> Tensor:
        """For each added station, the end of the first closure that names it, in Unix seconds."""
        opens = torch.full([stations], never, dtype=torch.int64)
        for event in events:
            named = event.stations
            if event.kind == "closure" and named is not None:
                opens[named] = opens[named].clamp(max=event.until)
        return opens[self.trained :]

    def past_exposure(
        self,
        hours: Hours,
        shares: Tensor,
        counts: Tensor,
        earlier: Activity | None,
        positions: Tensor,
        events: list[EventSpan],
    ) -> Tensor | None:
        """What new stations and closures multiplied past demand by, or None if there were none.

        `shares` is the network's, in a batch of one.
        """
        closures, has_newcomers = during(hours, events, True), bool(positions[self.trained :].isfinite().any())
        if len(closures) == 0 and not has_newcomers:
            return None
        in_service, factors = self._was_in_service(first_hour_of(hours), counts, earlier), torch.ones_like(shares)
        if has_newcomers:
            newcomers = self.substitution.newcomers(positions, in_service, self.trained)
            factors = self.substitution.sharing(shares, newcomers, in_service)
        if len(closures) > 0:
            closing = self.substitution.closing(hours, closures, positions, in_service)
            factors = factors * self.substitution.exposure(shares * factors, closing)
        return factors[0]

    def service(self, hours: Hours, status: Status, opens: Tensor) -> tuple[Tensor, Tensor]:
        """`Schedule.in_total` and `in_service`. A new station is open from its first trip, or from its date."""
        dated = pad((hour_bounds(hours)[1:, None] > opens).float(), [self.trained, 0])
        in_total = torch.maximum(status.in_total, dated)
        return in_total, in_total * status.weight

    def newcomers(self, positions: Tensor, in_service: Tensor) -> Newcomers | None:
        if not bool((in_service[:, self.trained :] > 0).any()):
            return None
        return self.substitution.newcomers(positions, in_service, self.trained)

    def forward(
        self, schedule: Schedule, mean: Tensor, dispersion: Tensor, shares: Tensor, damping: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The means with the new stations, those with the crowds too, and their dispersions."""
        stations, newcomers, crowd = self._stations(mean), schedule.newcomers, schedule.crowd
        if newcomers is not None:
            stations = stations * self.substitution.sharing(shares, newcomers, schedule.in_service)
        with_newcomers = self._series(stations, schedule)
        if crowd is None:
            return with_newcomers, with_newcomers, dispersion
        stations, deviation = self.crowds(crowd, stations, damping)
        mean = self._series(stations, schedule)
        # A crowd is larger or smaller at all of its stations at once, so their deviations add up.
        unsure = self._series(deviation, schedule) / mean.clamp(min=1e-9)
        return with_newcomers, mean, dispersion + unsure.clamp(max=1.0).square()

    def close(self, schedule: Schedule, closing: Closing, mean: Tensor) -> Tensor:
        return self._series(self.substitution.close(self._stations(mean), closing), schedule)

    def _was_in_service(self, first_hour: int, counts: Tensor, earlier: Activity | None) -> Tensor:
        """Marks with 1 the stations that had lately had a trip, and the trained ones that had not gone quiet."""
        hours = torch.arange(first_hour, first_hour + counts.size(0))[:, None]
        last_trip = (hours * (both_flows(counts) > 0)).cummax(0).values
        if earlier is not None:
            last_trip = torch.maximum(last_trip, earlier.last_trip)
        active_until = pad(self.quiet_since, [0, counts.size(1) - self.trained])
        return (hours < torch.maximum(last_trip + self.silent_hours, active_until)).float()

    def _stations(self, mean: Tensor) -> Tensor:
        return mean[:, :, 1:] if self.has_stations else mean

    def _series(self, stations: Tensor, schedule: Schedule) -> Tensor:
        return with_total(stations, schedule.in_total) if self.has_stations else stations


def with_total(stations: Tensor, in_total: Tensor) -> Tensor:
    """Puts the sum of the stations that have opened before them."""
    return torch.cat([(stations * in_total[..., None]).sum(2, keepdim=True), stations], 2)
