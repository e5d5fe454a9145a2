"""The state: what the last weeks of counts say, in a form to which later hours can be added."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from bikecast.model.demand.corrections.net_flow import NetFlowCorrection, NetFlowFeatures
from bikecast.model.demand.corrections.plausibility import HourlyTotals, Plausibility, missing_share
from bikecast.model.demand.corrections.screening import Screening, Silence, Volumes, both_flows
from bikecast.model.demand.corrections.station_status import Activity, StationLifecycle, Status
from bikecast.model.demand.corrections.stations import StationCorrection, StationFeatures, share_out
from bikecast.model.demand.corrections.system import SystemCorrection, SystemHistory, SystemPosterior
from bikecast.model.demand.inputs.calendar import Calendar, slots, week_hours
from bikecast.model.demand.settings import DemandSettings


class CountedHours(NamedTuple):
    """Consecutive hours of counts, beside what the networks expected of them."""

    first_hour: int
    calendar: Calendar
    counts: Tensor
    """hours x stations x flows, like `exposure` and `expected`. All three are 0 where a count is unknown."""
    exposure: Tensor
    expected: Tensor
    expected_total: Tensor
    damping: Tensor
    temperature: Tensor
    rain_unknown: Tensor
    excused: Tensor | None
    """hours x stations: where an event or a closure has made the count unknown."""


class State(NamedTuple):
    """It never changes once made, so several later states can start from one."""

    end_hour: int
    last_hour_of_day: int
    totals: HourlyTotals
    """Like `doubts`, a row for each hour so far."""
    doubts: dict[str, Tensor]
    system: SystemHistory
    volumes: Volumes
    silence: Silence
    activity: Activity
    station_sums: dict[str, Tensor]
    net_flow_sums: dict[str, Tensor]


class Summary(NamedTuple):
    """All that a forecast needs of a state."""

    end_hour: int
    doubts: dict[str, Tensor]
    """By reason, the numbers of the hours that were left out."""
    hours_unbelieved: int
    """How many of the last hours gave no evidence."""
    status: Status
    system: SystemPosterior
    stations: StationFeatures | None
    net_flow: NetFlowFeatures | None
    crowds: dict[str, Tensor]
    """What the window shows of each kind of event; see `Crowds`."""


class Corrections(nn.Module):
    """Screens counts, and keeps the state of the three corrections. A model without stations has only the system's."""

    def __init__(
        self,
        settings: DemandSettings,
        status: StationLifecycle,
        system: SystemCorrection,
        stations: StationCorrection | None,
        net_flow: NetFlowCorrection | None,
    ) -> None:
        super().__init__()
        self.screening, self.plausibility = Screening(settings.screening), Plausibility(settings.doubts)
        self.status, self.system, self.stations, self.net_flow = status, system, stations, net_flow
        self.trained, self.window_hours = status.trained, settings.state.window_hours

    def advance(self, earlier: State | None, hours: CountedHours) -> State:
        """The state after the hours that follow `earlier`. It uses up `hours.expected`."""
        length, stations = hours.counts.size(0), hours.counts.size(1)
        end_hour, earlier_totals = hours.first_hour + length, None if earlier is None else earlier.totals
        counts, absurd, volumes = self.screening.cap_outliers(
            hours.counts, hours.expected, None if earlier is None else earlier.volumes
        )
        expected = hours.expected
        all_due = expected[:, : self.trained].sum([1, 2])
        _leave_out(absurd, counts, expected)
        absurd_share = (all_due - expected[:, : self.trained].sum([1, 2])) / all_due.clamp(min=1e-9)

        # A station's silence says something only while the system runs.
        trips, due = both_flows(counts), both_flows(expected)
        shut = self._shut_hours(earlier_totals, trips, due)[:, None]
        activity = self.status.no_activity(stations) if earlier is None else earlier.activity
        activity = self.status.advance(activity, hours.first_hour, (trips > 0) & ~shut, due > 0, hours.excused)
        due = both_flows(share_out(counts, expected, self.trained)) * ~shut
        silent, silence = self.screening.silent_hours(trips, due, None if earlier is None else earlier.silence)
        _leave_out((silent | self.status.still_quiet(activity, end_hour))[..., None], counts, expected)

        totals = self._totals(earlier_totals, hours, counts, expected, absurd_share)
        doubts = self.plausibility(totals)
        _leave_out(~_believed(doubts)[-length:, None, None], counts, expected)

        features = self.system.features(hours.calendar, hours.damping, hours.temperature)
        slot, week_hour = slots(hours.calendar), week_hours(hours.calendar)
        station_sums: dict[str, Tensor] = {}
        net_flow_sums: dict[str, Tensor] = {}
        if earlier is not None:
            station_sums, net_flow_sums = earlier.station_sums, earlier.net_flow_sums
        if self.stations is not None:
            shared_out = share_out(counts, expected, self.trained)
            station_sums = self.stations.ratios.advance(station_sums, counts, shared_out, slot, week_hour)
        if self.net_flow is not None:
            exposure = hours.exposure * (expected > 0)
            net_flow_sums = self.net_flow.advance(net_flow_sums, counts, exposure, slot, week_hour)
        return State(
            end_hour=end_hour,
            last_hour_of_day=int(hours.calendar.hour[-1]),
            totals=totals,
            doubts=doubts,
            system=self.system.advance(None if earlier is None else earlier.system, features),
            volumes=volumes,
            silence=silence,
            activity=activity,
            station_sums=station_sums,
            net_flow_sums=net_flow_sums,
        )

    def summarise(self, state: State, announced_at: Tensor, crowds: dict[str, Tensor]) -> Summary:
        """What a state means for forecasts. `announced_at` is `AddedStations.announced_at`; `crowds` is passed on."""
        believed = _believed(state.doubts)[:, None]
        counts, due = state.totals.counts * believed, state.totals.due * believed
        hours = torch.arange(state.end_hour - due.size(0), state.end_hour)
        last_believed = int(torch.where(due.sum(1) > 0, hours, hours[0] - 1).max())

        activity, counted = state.activity, hours[state.totals.due.sum(1) > 0]
        waited = torch.where(announced_at < 0, -1, counted.size(0) - torch.searchsorted(counted, announced_at))
        closed = (activity.hours_with_trips == 0) & (activity.hours_with_rows >= 0.9 * self.window_hours)
        stopped = closed | state.silence.is_long | self.status.still_quiet(activity, state.end_hour)

        stations: StationFeatures | None = None
        net_flow: NetFlowFeatures | None = None
        if self.stations is not None:
            stations = self.stations.ratios.summarise(state.station_sums)
        if self.net_flow is not None:
            net_flow = self.net_flow.summarise(state.net_flow_sums, state.last_hour_of_day, self.trained)
        return Summary(
            end_hour=state.end_hour,
            doubts={reason: hours[marked] for reason, marked in state.doubts.items()},
            hours_unbelieved=state.end_hour - 1 - last_believed,
            status=self.status(activity, stopped, state.end_hour, waited),
            system=self.system.posterior(state.system, counts, due, self.plausibility.level_shifts(counts, due)),
            stations=stations,
            net_flow=net_flow,
            crowds=crowds,
        )

    def status_without_counts(self, hour: int, announced_at: Tensor) -> Status:
        """The stations' status from the training data alone."""
        activity = self.status.no_activity(self.trained + announced_at.size(0))
        status: Status = self.status(activity, self.status.still_quiet(activity, hour), hour, announced_at.clamp(max=0))
        return status

    def _shut_hours(self, earlier: HourlyTotals | None, trips: Tensor, due: Tensor) -> Tensor:
        length, trips, due = trips.size(0), trips[:, : self.trained].sum(1), due[:, : self.trained].sum(1)
        if earlier is not None:
            trips, due = torch.cat([earlier.counts.sum(1), trips]), torch.cat([earlier.due.sum(1), due])
        return self.plausibility.shut_hours(trips, due)[-length:]

    def _totals(
        self, earlier: HourlyTotals | None, hours: CountedHours, counts: Tensor, expected: Tensor, absurd: Tensor
    ) -> HourlyTotals:
        """Added stations are left out: what they are expected to have is a guess, and they may be a feed's slips."""
        counts, expected = counts[:, : self.trained], expected[:, : self.trained]
        added = HourlyTotals(
            counts=counts.sum(1),
            due=expected.sum(1),
            expected=hours.expected_total,
            missing=missing_share(both_flows(counts), both_flows(expected)),
            absurd=absurd,
            damping=hours.damping,
            festive=hours.calendar.festive.float(),
            rain_unknown=hours.rain_unknown.float(),
        )
        if earlier is None:
            return added
        return HourlyTotals(
            counts=torch.cat([earlier.counts, added.counts]),
            due=torch.cat([earlier.due, added.due]),
            expected=torch.cat([earlier.expected, added.expected]),
            missing=torch.cat([earlier.missing, added.missing]),
            absurd=torch.cat([earlier.absurd, added.absurd]),
            damping=torch.cat([earlier.damping, added.damping]),
            festive=torch.cat([earlier.festive, added.festive]),
            rain_unknown=torch.cat([earlier.rain_unknown, added.rain_unknown]),
        )


def _leave_out(marked: Tensor, counts: Tensor, expected: Tensor) -> None:
    if bool(marked.any()):  # seldom, and a city's weeks are large
        counts.masked_fill_(marked, 0.0)
        expected.masked_fill_(marked, 0.0)


def _believed(doubts: dict[str, Tensor]) -> Tensor:
    return ~torch.stack(list(doubts.values())).any(0)
