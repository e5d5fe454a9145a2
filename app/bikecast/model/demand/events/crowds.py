"""The extra trips that events bring: learned by kind, station and phase, or else as the operator states them.

What is known of a kind is three sums over its occurrences, stacked as 3 x phases x stations x flows: the trips that
were seen, those that would have been due without it, and the time that was counted. They give extra trips an hour.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from bikecast.model.demand.events.settings import CrowdSettings
from bikecast.model.demand.events.spans import EventSpan, columns_of, hour_bounds, rows_of
from bikecast.model.demand.inputs.hours import Hours


class Crowd(NamedTuple):
    """What events add to some coming hours: hours x stations x flows."""

    learned: Tensor
    """In dry weather."""
    stated: Tensor
    error: Tensor
    """Their relative deviation, or 0 where there is no event."""


class Crowds(nn.Module):
    """No event here is a closure, and each touches the hours that it comes with."""

    settings: CrowdSettings
    trained: dict[str, Tensor]
    """The sums of the training data, by kind."""

    def __init__(self, settings: CrowdSettings) -> None:
        super().__init__()
        self.settings, self.trained = settings, {}

    def advance(
        self, earlier: dict[str, Tensor], hours: Hours, events: list[EventSpan], counted: Tensor
    ) -> dict[str, Tensor]:
        """The sums by kind after more hours, whose own three values are `counted`: 3 x hours x stations x flows."""
        stations, bounds = counted.size(2), hour_bounds(hours)
        # Events that overlap share what was seen.
        busy = torch.zeros(counted.size(1), stations)
        for event in events:
            first, end = rows_of(event, bounds)
            busy[first:end, columns_of(event, stations)] += self._phases(event, hours)[first:end].sum(1, keepdim=True)
        divisors = torch.stack([busy, busy, torch.ones_like(busy)])[..., None]

        sums = earlier.copy()
        for kind in {event.kind: True for event in events}:
            blank = torch.zeros(3, self.settings.phases, stations, counted.size(3))
            sums[kind] = earlier[kind].clone() if kind in earlier else blank
        for event in events:
            (first, end), columns = rows_of(event, bounds), columns_of(event, stations)
            own = counted[:, first:end, columns] / divisors[:, first:end, columns].clamp(min=1e-9)
            sums[event.kind].index_add_(
                2, columns, torch.einsum("hp,vhsf->vpsf", self._phases(event, hours)[first:end], own)
            )
        return sums

    def swamped_hours(self, marked: Tensor, trips: Tensor, due: Tensor) -> Tensor:
        """Marks the hours in which a crowd was so large that its trips' other ends distort the remaining stations.

        All three are hours x stations, and `marked` has the events'. A surplus that is mostly elsewhere is no crowd.
        """
        crowd, elsewhere = ((trips - due) * marked).sum(1), ((trips - due) * ~marked).sum(1)
        return (crowd > self.settings.swamping_share * due.sum(1) + 10) & (crowd > elsewhere / 2)

    def at_level(self, sums: dict[str, Tensor], level: Tensor) -> dict[str, Tensor]:
        """The sums, given how far each station ran above the network in ordinary hours (stations x flows)."""
        factors = torch.stack([torch.ones_like(level), level, torch.ones_like(level)])[:, None]
        return {kind: values * factors for kind, values in sums.items()}

    def thinning(self, damping: Tensor) -> Tensor:
        """The part of a crowd that rides, given the network's damping. It gains axes for stations and flows."""
        return torch.exp(-self.settings.rain_power * damping)[..., None, None]

    def expect(
        self, hours: Hours, events: list[EventSpan], recent: dict[str, Tensor], usual: Tensor, in_service: Tensor
    ) -> Crowd:
        """The crowd of some coming hours. `usual` has the stations' shares, and `recent` the sums of the last weeks.

        An occurrence that was trained on and is still recent counts twice, which favours the latest ones.
        """
        stations, bounds = usual.size(1), hour_bounds(hours)
        learned, stated, error = torch.zeros_like(usual), torch.zeros_like(usual), torch.zeros_like(usual)
        for event in events:
            (first, end), columns = rows_of(event, bounds), columns_of(event, stations)
            phases, sums = self._phases(event, hours)[first:end], self._sums(event.kind, recent, usual)
            serving = in_service[first:end, columns, None]
            known = sums[2][:, columns].sum(1) > 0
            extra = torch.einsum("hp,psf->hsf", phases, self._rates(sums[:, :, columns]))
            # A station that is named may open for the event alone.
            learned[first:end, columns] += extra * serving if event.stations is None else extra

            weights = usual[first:end, columns] * serving.clamp(min=1e-6)
            weights, extra_trips = weights / weights.sum(1, keepdim=True), event.extra_trips
            if extra_trips is None:  # the kind's crowd at other stations, if it has been seen anywhere
                learned[first:end, columns] += weights * (phases @ (self._rates(sums).sum(1) * ~known))[:, None]
            else:
                length = self._event_time(torch.tensor([event.start, event.until]), hours).diff().float()
                stated[first:end, columns] += weights * (phases @ (extra_trips / length * ~known))[:, None]
            own_error = self.settings.known_error if bool(known.all()) else self.settings.first_error
            error[first:end, columns] = error[first:end, columns].clamp(min=own_error)
        return Crowd(learned, stated, error)

    def forward(self, crowd: Crowd, means: Tensor, damping: Tensor) -> tuple[Tensor, Tensor]:
        """A batch of the stations' means with a crowd, and the deviation that it adds. An event may deter riders."""
        with_crowd = torch.maximum(means + crowd.learned * self.thinning(damping) + crowd.stated, 0.05 * means)
        return with_crowd, crowd.error * ((with_crowd - means).abs() + self.settings.usual_part * means)

    def _sums(self, kind: str, recent: dict[str, Tensor], usual: Tensor) -> Tensor:
        sums = torch.zeros(3, self.settings.phases, usual.size(1), usual.size(2))
        if kind in self.trained:
            sums += pad(self.trained[kind], [0, 0, 0, usual.size(1) - self.trained[kind].size(2)])
        return sums + recent[kind] if kind in recent else sums

    def _rates(self, sums: Tensor) -> Tensor:
        """Extra trips an hour: phases x stations x flows.

        A station keeps its own surplus as far as that stands out from chance. The rest is pooled, and shared by size.
        """
        seen, due, time = sums.unbind()
        signal = (seen - due).sum(0).square().sum(-1, keepdim=True)
        own = signal / (signal + 4 * due.sum(0).sum(-1, keepdim=True) + 10)
        extra, size = (seen - due) / time.clamp(min=1e-9), (1 - own) * due / time.clamp(min=1e-9)
        pooled = ((1 - own) * extra).sum(1, keepdim=True) / size.sum(1, keepdim=True).clamp(min=1e-12)
        return own * extra + pooled * size

    def _phases(self, event: EventSpan, hours: Hours) -> Tensor:
        """How much of the event's time each hour spends in each of its phases: hours x phases."""
        start, until = self._event_time(torch.tensor([event.start, event.until]), hours).unbind()
        edges = start + (until - start) * torch.arange(self.settings.phases + 1).double() / self.settings.phases
        passed = self._event_time(hour_bounds(hours), hours)[:, None].clamp(edges[:-1], edges[1:]).diff(dim=0)
        return (passed * (passed > 1e-7)).float()

    def _event_time(self, seconds: Tensor, hours: Hours) -> Tensor:
        """Moments on a clock that counts hours, and runs slowly at night."""
        local, (dusk, dawn) = (seconds + hours.utc_offsets[0]).double() / 3600, self.settings.night_hours
        nights = (local / 24).floor() * (dawn - dusk) + (local % 24).clamp(dusk, dawn)
        return local - (1 - self.settings.night_pace) * nights
