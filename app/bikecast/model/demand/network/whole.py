"""The module that `model.pt` holds: the whole way from times, weather and counts to a forecast.

`forward` goes all of the way at once. The service takes the same steps one by one, and keeps what requests share:

    advance (from checkpoint to checkpoint) -> summarise -> prepare (the hours) -> predict (the weather)

That gives ordinary demand. `schedule` and `closing` prepare the hours' events, and `add_events` and `close` apply them.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from bikecast.model.demand.corrections.dispersion import DispersionModel
from bikecast.model.demand.corrections.net_flow import UsualNetFlow, usual_in
from bikecast.model.demand.corrections.screening import both_flows, counts_and_exposure, level_of
from bikecast.model.demand.corrections.state import Corrections, CountedHours, State, Summary
from bikecast.model.demand.corrections.station_status import Status
from bikecast.model.demand.corrections.system import SystemOffsets
from bikecast.model.demand.events.crowds import Crowd
from bikecast.model.demand.events.effects import EventEffects, Schedule, with_total
from bikecast.model.demand.events.spans import EventSpan, during, hour_bounds, touched
from bikecast.model.demand.events.substitution import Closing
from bikecast.model.demand.inputs.calendar import Calendar, CalendarEncoder, slots, week_hours
from bikecast.model.demand.inputs.hours import Hours, first_hour_of
from bikecast.model.demand.inputs.neighbours import neighbour_weights
from bikecast.model.demand.inputs.weather import WeatherEncoder
from bikecast.model.demand.network.expectation import Expectation, NetworkOutput
from bikecast.model.demand.settings import DemandSettings, StateSettings

# Those that the service calls, and `forward` does not.
METHODS = ("add_stations",)


class Past(NamedTuple):
    """Consecutive hours of counts. NaN is unknown."""

    hours: Hours
    weather: Tensor
    """For these hours and their margins, as `WeatherEncoder.forward` reads it, without a batch."""
    counts: Tensor
    """hours x stations x flows."""
    shares: Tensor
    """Like `counts`: the part of the hour in which trips could happen and were counted. NaN means all of it."""


class AddedStations(NamedTuple):
    """The stations that come after the trained ones."""

    borrowed: Tensor
    """added x trained: whose pattern each one takes."""
    announced_at: Tensor
    """The hour from which each has been waited for, or -1 for an id that is known only from counts."""
    opens: Tensor
    """When each opens, in Unix seconds, if a closure says so."""
    positions: Tensor
    """Those of the trained stations too."""


class Checkpoint(NamedTuple):
    """A state, with the weather that it was made in: a value can linger for days once no more is known."""

    state: State
    weather: Tensor
    crowds: dict[str, Tensor]
    """The sums of `Crowds`, by kind."""


class WindowFeatures(NamedTuple):
    """All that a forecast of some hours needs before their weather is known. Requests for the same hours share it."""

    calendar_inputs: Tensor
    typical_weather: Tensor
    borrowed: Tensor
    status: Status
    system_offsets: SystemOffsets
    dispersion_features: Tensor
    ageing: Tensor
    staleness: Tensor
    station_factors: Tensor
    """hours x stations x flows, like `station_dispersion`: what recent counts multiply each share by."""
    station_dispersion: Tensor
    net_flow: tuple[UsualNetFlow, Tensor] | None


class DemandNetwork(nn.Module):
    """Forecasts are hours x series x flows. The series are the system, then each station."""

    settings: StateSettings

    def __init__(
        self,
        settings: DemandSettings,
        trained_hours: tuple[int, int],
        calendar: CalendarEncoder,
        weather: WeatherEncoder,
        expectation: Expectation,
        corrections: Corrections,
        dispersion: DispersionModel,
    ) -> None:
        """`trained_hours` is the end of the training data, and how many hours of it had counts."""
        super().__init__()
        self.settings, (self.trained_until, self.hours_trained_on) = settings.state, trained_hours
        self.calendar, self.weather, self.expectation = calendar, weather, expectation
        self.corrections, self.dispersion = corrections, dispersion
        self.dispersion_without_counts = settings.stations.dispersion_without_counts
        self.events = EventEffects(settings, corrections.status.quiet_since, expectation.stations is not None)
        self.flows = expectation.system.output.size(-1)

    def forward(
        self,
        hours: Hours,
        weather: Tensor,
        past: Past | None = None,
        added: AddedStations | None = None,
        events: list[EventSpan] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The means and dispersions of some hours, given their weather and the counts up to the latest one.

        `past` must reach back to the first hour of `state_hours`. Anything earlier is ignored.
        """
        known: list[EventSpan] = []
        if events is not None:
            known = events
        if added is None:
            if len(known) > 0 and self.events.has_stations:
                raise ValueError("events need the stations' positions: pass `added` too")
            nowhere = torch.full([self.corrections.trained, 2], float("nan"))
            added = self.add_stations(nowhere, torch.zeros(0, dtype=torch.int64), None)
        summary: Summary | None = None
        if past is not None:
            end = first_hour_of(past.hours) + past.counts.size(0)
            bounds = self.state_hours(end)
            checkpoint = self.advance(None, self._between(past, bounds[0], bounds[1]), added, known)
            for part in range(1, len(bounds) - 1):
                checkpoint = self.advance(checkpoint, self._between(past, bounds[part], bounds[part + 1]), added, known)
            summary = self.summarise(checkpoint, added)
        window = self.prepare(hours, summary, added)
        mean, dispersion, _, output = self.predict(window, weather[None], None)
        schedule = self.schedule(hours, window, summary, added, known)
        _, mean, dispersion = self.add_events(schedule, mean, dispersion, output)
        closing = self.closing(hours, schedule, added, known)
        if closing is not None:
            mean = self.close(schedule, closing, mean)
        return mean[0], dispersion[0]

    def state_hours(self, end_hour: int) -> list[int]:
        """For counts that end at this hour: the first hour that is read, each checkpoint, and the end.

        All but the end move once a day, so the state at a checkpoint serves for 24 hours of new counts.
        """
        day_start = end_hour - (end_hour - self.trained_until) % 24
        early, late = self.settings.checkpoint_lags
        return [day_start - self.settings.window_hours, day_start - early, day_start - late, end_hour]

    def add_stations(
        self, positions: Tensor, announced_at: Tensor, events: list[EventSpan] | None = None
    ) -> AddedStations:
        """Finds the added stations' neighbours and dates. `positions` has the trained stations' and then theirs."""
        status = self.corrections.status
        borrowed = neighbour_weights(positions, status.trained, (status.quiet_since == status.never).float())
        opens, waited_from = torch.full_like(announced_at, status.never), announced_at.clamp(min=self.trained_until)
        if events is not None:
            opens = self.events.openings(events, positions.size(0), status.never)
            waited_from = torch.maximum(waited_from, opens // 3600 * (opens < status.never))
        return AddedStations(borrowed, torch.where(announced_at < 0, -1, waited_from), opens, positions)

    def advance(
        self, earlier: Checkpoint | None, past: Past, added: AddedStations, events: list[EventSpan]
    ) -> Checkpoint:
        """The state after `past`, which begins where `earlier` ends."""
        first, length, weather = first_hour_of(past.hours), past.counts.size(0), past.weather
        margins = self.weather.hours_before + self.weather.hours_after
        if earlier is not None:
            weather = torch.cat([earlier.weather[:-margins], weather])
        hours_so_far = weather.size(0) - margins
        typical = self.weather.typical(first + length - hours_so_far, hours_so_far)
        inputs, unknown = self.weather(weather[None], typical)
        inputs, unknown = inputs[:, -length:], unknown[0, :, -length:]
        calendar = self.calendar(past.hours)
        log_total, damping, shares, _ = self.expectation(calendar.inputs, inputs, added.borrowed)
        counts, exposure = counts_and_exposure(past.counts, past.shares)
        activity = None if earlier is None else earlier.state.activity
        factors = self.events.past_exposure(past.hours, shares, counts, activity, added.positions, events)
        excused: Tensor | None = None
        if factors is not None:
            exposure, excused = exposure * factors, factors[..., 0] == 0
            counts = counts * (exposure > 0)
        total = log_total[0].exp()
        expected = shares[0].mul_(total[:, None]).mul_(exposure)

        gatherings = during(past.hours, events, False)
        at_events: Tensor | None = None
        if len(gatherings) > 0:
            at_events = torch.stack([counts, expected, exposure * self.events.crowds.thinning(damping[0])])
            marked = touched(hour_bounds(past.hours), gatherings, counts.size(1))
            marked |= self.events.crowds.swamped_hours(marked, both_flows(counts), both_flows(expected))[:, None]
            excused = marked if excused is None else marked | excused
            for values in [counts, expected, exposure]:
                values.masked_fill_(marked[..., None], 0.0)
        counted = CountedHours(
            first_hour=first,
            calendar=calendar,
            counts=counts,
            exposure=exposure,
            expected=expected,
            expected_total=total.sum(1),
            damping=damping[0],
            temperature=self.weather.column(inputs[0], "temperature"),
            rain_unknown=self.weather.is_unknown(unknown, "rain"),
            excused=excused,
        )
        state = self.corrections.advance(None if earlier is None else earlier.state, counted)
        crowds: dict[str, Tensor] = {}
        if earlier is not None:
            crowds = earlier.crowds
        if at_events is not None:
            absurd = self.corrections.screening.cap_outliers(at_events[0], at_events[1], state.volumes)[1]
            absurd &= at_events[0] > self.events.crowds.settings.most_trips
            at_events.masked_fill_(absurd | state.doubts["too_few"][-length:, None, None], 0.0)
            crowds = self.events.crowds.advance(crowds, past.hours, gatherings, at_events)
        return Checkpoint(state, weather, crowds)

    def summarise(self, checkpoint: Checkpoint, added: AddedStations) -> Summary:
        """What a state means for forecasts."""
        crowds = self.events.crowds.at_level(checkpoint.crowds, level_of(checkpoint.state.volumes))
        return self.corrections.summarise(checkpoint.state, added.announced_at, crowds)

    def prepare(self, hours: Hours, summary: Summary | None, added: AddedStations) -> WindowFeatures:
        """Applies recent counts, if there are any, to the hours of a forecast."""
        calendar, first, count = self.calendar(hours), first_hour_of(hours), hours.starts.size(0)
        numbers = torch.arange(first, first + count)
        # A lead of 1 is the hour after the last count.
        lead = (numbers + 1 - (self.trained_until if summary is None else summary.end_hour)).float()
        if summary is None:
            status = self.corrections.status_without_counts(min(first, self.trained_until), added.announced_at)
            posterior = self.corrections.system.prior()
            evidence_age = torch.full_like(lead, self.dispersion.settings.longest_lead)
        else:
            status, posterior, evidence_age = summary.status, summary.system, lead + summary.hours_unbelieved
        factors, station_dispersion = self._station_corrections(summary, calendar, lead, status.weight.size(0))
        system_offsets = self.corrections.system.offsets(posterior, calendar, lead)
        return WindowFeatures(
            calendar_inputs=calendar.inputs,
            typical_weather=self.weather.typical(first, count),
            borrowed=added.borrowed,
            status=status,
            system_offsets=system_offsets,
            dispersion_features=self.dispersion.hour_features(
                evidence_age, posterior.volatility, calendar.off, calendar.festive
            ),
            ageing=self.dispersion.ageing(numbers - self.trained_until, self.hours_trained_on),
            staleness=self.dispersion.staleness(lead) + system_offsets.dispersion,
            station_factors=factors,
            station_dispersion=station_dispersion,
            net_flow=self._net_flow(summary, calendar, lead),
        )

    def predict(
        self, window: WindowFeatures, weather: Tensor, scales: list[Tensor] | None
    ) -> tuple[Tensor, Tensor, Tensor, NetworkOutput]:
        """For a batch of weather: the means, the dispersions, the unknown channels, and the pass behind them."""
        inputs, unknown = self.weather(weather, window.typical_weather)
        output = self.expectation(window.calendar_inputs, inputs, window.borrowed, scales)
        log_total, damping, shares, _ = output
        temperature = self.weather.column(inputs, "temperature")
        log_total = log_total + self.corrections.system(window.system_offsets, damping, temperature)
        total = log_total.exp()[:, :, None]
        dispersion = self.dispersion(window.dispersion_features, log_total[..., 0], damping, unknown.float())
        dispersion = torch.addcmul(window.staleness, dispersion, window.ageing)[..., None, None].expand_as(total)
        if self.expectation.stations is None:
            return total * window.status.weight, dispersion, unknown, output

        # The stations' corrections only move trips between them: the total has its own, and a better one.
        trained, shares = self.corrections.trained, shares * window.status.weight[:, None]
        corrected = shares * window.station_factors
        stations = corrected * (total * shares[:, :, :trained].sum(2, True) / corrected[:, :, :trained].sum(2, True))
        net_flow = window.net_flow
        if self.corrections.net_flow is not None:  # noqa: SIM102 (TorchScript settles this test when it compiles)
            if net_flow is not None:
                stations = self.corrections.net_flow.adjust_net_flow(stations, net_flow[0], net_flow[1], trained)
        station_dispersion = (1 + dispersion) * (1 + window.station_dispersion) - 1
        mean = with_total(stations, window.status.in_total)
        return mean, torch.cat([dispersion, station_dispersion], 2), unknown, output

    def schedule(
        self,
        hours: Hours,
        window: WindowFeatures,
        summary: Summary | None,
        added: AddedStations,
        events: list[EventSpan],
    ) -> Schedule:
        """The new stations and the crowds of a forecast's hours."""
        in_total, in_service = self.events.service(hours, window.status, added.opens)
        gatherings = during(hours, events, False)
        crowd: Crowd | None = None
        if len(gatherings) > 0:
            recent: dict[str, Tensor] = {}
            if summary is not None:
                recent = summary.crowds
            unknown = torch.full([1, window.typical_weather.size(1), len(self.weather.fields)], float("nan"))
            inputs, _ = self.weather(unknown, window.typical_weather)
            usual = self.expectation(window.calendar_inputs, inputs, window.borrowed)[2][0]
            crowd = self.events.crowds.expect(hours, gatherings, recent, usual, in_service)
        return Schedule(in_total, in_service, self.events.newcomers(added.positions, in_service), crowd)

    def add_events(
        self, schedule: Schedule, mean: Tensor, dispersion: Tensor, output: NetworkOutput
    ) -> tuple[Tensor, Tensor, Tensor]:
        """From what `predict` gave: the means with the new stations, those with the crowds too, and the dispersions."""
        _, damping, shares, _ = output
        with_events: tuple[Tensor, Tensor, Tensor] = self.events(schedule, mean, dispersion, shares, damping)
        return with_events

    def closing(
        self, hours: Hours, schedule: Schedule, added: AddedStations, events: list[EventSpan]
    ) -> Closing | None:
        """The closures of a forecast's hours, or None if there are none."""
        closures = during(hours, events, True)
        if len(closures) == 0:
            return None
        return self.events.substitution.closing(hours, closures, added.positions, schedule.in_service)

    def close(self, schedule: Schedule, closing: Closing, mean: Tensor) -> Tensor:
        """A batch of means after closures."""
        return self.events.close(schedule, closing, mean)

    def _station_corrections(
        self, summary: Summary | None, calendar: Calendar, lead: Tensor, stations: int
    ) -> tuple[Tensor, Tensor]:
        factors = torch.ones(lead.size(0), stations, self.flows)
        dispersion = torch.full_like(factors, self.dispersion_without_counts)
        features = None if summary is None else summary.stations
        if self.corrections.stations is not None:  # noqa: SIM102
            if features is not None:
                slot, week_hour = slots(calendar), week_hours(calendar)
                step = max(16_000 // (stations * self.flows), 1)  # so many cells' inputs fit the processor's cache
                for first in range(0, lead.size(0), step):
                    end = first + step
                    inputs = self.corrections.stations.ratios.inputs(
                        features, slot[first:end], week_hour[first:end], lead[first:end]
                    )
                    log_factors, log_dispersion = self.corrections.stations(inputs)
                    factors[first:end], dispersion[first:end] = log_factors.exp(), log_dispersion.exp()
        return factors, dispersion

    def _net_flow(
        self, summary: Summary | None, calendar: Calendar, lead: Tensor
    ) -> tuple[UsualNetFlow, Tensor] | None:
        features = None if summary is None else summary.net_flow
        if self.corrections.net_flow is not None:  # noqa: SIM102
            if features is not None:
                terms = self.corrections.net_flow.terms(features, week_hours(calendar), lead)
                return usual_in(features.usual, slots(calendar)), self.corrections.net_flow.shift(terms)
        return None

    def _between(self, past: Past, first_hour: int, end_hour: int) -> Past:
        first, end = first_hour - first_hour_of(past.hours), end_hour - first_hour_of(past.hours)
        if first < 0:
            raise ValueError(f"the past must begin {-first} hours earlier; fill unknown hours with NaN")
        hours = Hours(past.hours.starts[first:end], past.hours.utc_offsets[first:end], past.hours.holidays)
        weather = past.weather[first : end + self.weather.hours_before + self.weather.hours_after]
        return Past(hours, weather, past.counts[first:end], past.shares[first:end])
