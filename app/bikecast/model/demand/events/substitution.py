"""Riders who use another station: because theirs is closed, or because a nearer one has opened.

A rider whose station is missing chooses among the open ones, each by its pull, and staying away, which has a pull of 1.
So a station among many loses few riders, and a lone one loses nearly all.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from bikecast.model.demand.events.settings import SubstitutionSettings
from bikecast.model.demand.events.spans import EventSpan, hour_bounds, touched
from bikecast.model.demand.inputs.hours import Hours
from bikecast.model.demand.inputs.neighbours import km_apart


class Closing(NamedTuple):
    """Some hours' closures. The hours are cut into periods in which no station opens or closes."""

    open_shares: Tensor
    """hours x stations: the part of the hour in which it is open."""
    closed: Tensor
    """The columns whose riders may go elsewhere."""
    pull: Tensor
    """closed x stations."""
    hour: Tensor
    """That of each period in which they do."""
    leaving: Tensor
    """periods x closed: the part of its hour's riders that each unit of pull gets."""
    available: Tensor
    """periods x stations."""


class Newcomers(NamedTuple):
    """The stations that were not trained on, and are in service in some of the hours."""

    columns: Tensor
    pull: Tensor
    """newcomers x trained stations."""


class Substitution(nn.Module):
    """Rates are batch x hours x stations x flows. `in_service` is hours x stations, from 0 to 1, closures aside."""

    settings: SubstitutionSettings

    def __init__(self, settings: SubstitutionSettings) -> None:
        super().__init__()
        self.settings = settings

    def pull(self, positions: Tensor, columns: Tensor, half_km: float, power: float) -> Tensor:
        """How each station draws the riders of those in `columns`. Without a position there is no pull."""
        km = km_apart(positions[columns], positions)
        is_neighbour = (km < self.settings.farthest_km) & (columns[:, None] != torch.arange(positions.size(0)))
        return torch.where(is_neighbour, (half_km / km.clamp(min=self.settings.nearest_km)) ** power, 0.0)

    def closing(self, hours: Hours, closures: list[EventSpan], positions: Tensor, in_service: Tensor) -> Closing:
        """Works out who goes where. Closures may overlap, and reach beyond the hours."""
        whole = hour_bounds(hours)
        moments = torch.tensor([[closure.start, closure.until] for closure in closures]).flatten()
        bounds = torch.unique(torch.cat([whole, moments.clamp(whole[0], whole[-1])]))
        hour = torch.searchsorted(whole, bounds[:-1], right=True) - 1
        part = (bounds.diff() / whole.diff()[hour])[:, None]
        shut = touched(bounds, closures, positions.size(0))
        open_shares = torch.zeros_like(in_service).index_add_(0, hour, ~shut * part)

        moving = shut.any(1) & ~shut.all(1)
        hour, part, shut = hour[moving], part[moving], shut[moving]
        closed, available = shut.any(0).nonzero()[:, 0], ~shut * in_service[hour]
        pull = self.pull(positions, closed, self.settings.closure_km, self.settings.closure_power)
        leaving = (part * shut * in_service[hour])[:, closed] / (1 + available @ pull.T)
        return Closing(open_shares, closed, pull, hour, leaving, available)

    def close(self, rates: Tensor, closing: Closing) -> Tensor:
        """The rates without the closed stations' riders, and with those whom they send to their neighbours."""
        leaving = rates[:, :, closing.closed][:, closing.hour] * closing.leaving[..., None]
        arriving = _spread(leaving, closing.pull) * closing.available[..., None]
        return (rates * closing.open_shares[..., None]).index_add_(1, closing.hour, arriving)

    def exposure(self, rates: Tensor, closing: Closing) -> Tensor:
        """What closures multiply each rate by. It is 0 in an hour that is partly closed, whose count says little."""
        factors = torch.where(rates > 0, self.close(rates, closing) / rates, 1.0)
        return factors * (closing.open_shares > 0.9999)[..., None]

    def newcomers(self, positions: Tensor, in_service: Tensor, trained: int) -> Newcomers:
        columns = trained + (in_service[:, trained:].amax(0) > 0).nonzero()[:, 0]
        pull = self.pull(positions, columns, self.settings.opening_km, self.settings.opening_power)
        return Newcomers(columns, pull[:, :trained])

    def sharing(self, rates: Tensor, newcomers: Newcomers, in_service: Tensor) -> Tensor:
        """What each rate is multiplied by once the newcomers have taken their neighbours' riders.

        A newcomer is thought as busy as its neighbours were. Riders whom both expect are shared between them, so two
        stations on one corner get half each.
        """
        columns, pull, trained = newcomers.columns, newcomers.pull, newcomers.pull.size(1)
        own, serving = rates[:, :, :trained], in_service[:, :trained]
        choices = (1 + serving @ pull.T)[..., None]
        claimed = _spread(rates[:, :, columns] * in_service[:, columns, None] / choices, pull)
        kept = own / (own + claimed).clamp(min=1e-30)
        factors = torch.ones_like(rates)
        factors[:, :, :trained] = kept
        return factors.index_copy_(2, columns, (1 + _spread(kept * serving[..., None], pull.T)) / choices)


def _spread(rates: Tensor, weights: Tensor) -> Tensor:
    """Takes rates from the stations of the rows of `weights` to those of its columns."""
    return (rates.transpose(-1, -2).contiguous() @ weights).transpose(-1, -2)
