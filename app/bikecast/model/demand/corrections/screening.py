"""Which of a station's counts say something about demand."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from bikecast.data.history import History
from bikecast.model.demand.corrections.runs import run_totals
from bikecast.model.demand.settings import ScreeningSettings


class Volumes(NamedTuple):
    """Each station's trips so far, with wild counts bounded, and those that were due: stations x flows."""

    seen: Tensor
    due: Tensor


class Silence(NamedTuple):
    """For each station, the run without trips that is going on."""

    hours: Tensor
    trips_due: Tensor
    is_long: Tensor
    """Whether the station counts as silent."""


def level_of(volumes: Volumes) -> Tensor:
    """Each station's trips over those that were due."""
    return (volumes.seen + 5) / (volumes.due + 5)


def counts_and_exposure(counts: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """Counts, and the part of its hour that each covers, with 0 in both where a count is unknown."""
    exposure = shares.nan_to_num(1.0).masked_fill_(counts.isnan(), 0.0)
    return counts.masked_fill(exposure <= 0, 0.0), exposure


def known_counts(history: History, flows: list[int]) -> tuple[Tensor, Tensor]:
    """The counts and exposure of some flows of a history, with 0 in both where a count is unknown."""
    counts, shares = (torch.from_numpy(values.take(flows, axis=-1)) for values in (history.counts, history.shares))
    return counts_and_exposure(counts, shares)


def both_flows(values: Tensor) -> Tensor:
    """The sum over the last axis, which torch is slow to reduce when it is this short."""
    return values[..., 0] + values[..., 1] if values.size(-1) == 2 else values[..., 0]


class Screening(nn.Module):
    """The rules for single stations. Counts are hours x stations x flows, and 0 where unknown."""

    settings: ScreeningSettings

    def __init__(self, settings: ScreeningSettings) -> None:
        super().__init__()
        self.settings = settings

    def cap_outliers(
        self, counts: Tensor, expected: Tensor, earlier: Volumes | None = None
    ) -> tuple[Tensor, Tensor, Volumes]:
        """Counts capped at several times what their station has been doing, and which are absurd even past that."""
        volumes = Volumes(torch.minimum(counts, (expected + 1).mul_(30)).sum(0), expected.sum(0))
        if earlier is not None:
            volumes = Volumes(volumes.seen + earlier.seen, volumes.due + earlier.due)
        level = level_of(volumes).clamp(min=1)
        cap = (expected * (self.settings.cap_times * level)).add_(self.settings.cap_trips)
        return torch.minimum(counts, cap), counts > self.settings.absurd_times * cap, volumes

    def absurd_counts(self, counts: Tensor, exposure: Tensor) -> Tensor:
        """Marks the typing errors where no forecast is at hand. A station's geometric mean stands in for one."""
        if counts.max() <= self.settings.absurd_times * self.settings.cap_trips:  # the least that can be absurd
            return torch.zeros_like(counts, dtype=torch.bool)
        usual = torch.expm1(torch.log1p(counts).sum(0) / exposure.sum(0).clamp(min=1))
        return self.cap_outliers(counts, usual * exposure)[1]

    def silent_hours(self, trips: Tensor, due: Tensor, earlier: Silence | None = None) -> tuple[Tensor, Silence]:
        """Marks the long runs in which a station had none of the trips that were due (hours x stations)."""
        idle, due = (trips == 0).T.contiguous(), due.T.contiguous()
        hours = run_totals(due > 0, idle, None if earlier is None else earlier.hours)
        trips_due = run_totals(due, idle, None if earlier is None else earlier.trips_due)
        silent = (hours >= self.settings.silent_hours) & (trips_due >= self.settings.silent_trips)
        return silent.T, Silence(hours[:, -1].clone(), trips_due[:, -1].clone(), silent[:, -1].clone())
