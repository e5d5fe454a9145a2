"""The Python API of dispatch: a forecaster and a request in, the advice out."""

from collections.abc import Sequence

import numpy as np
import torch

from bikecast.data import gbfs
from bikecast.data.history import FLOWS, Floats
from bikecast.data.system import Station, station_index
from bikecast.data.weather import WeatherRow
from bikecast.dispatch.answer import Advice, MoveAdvice, SkippedStation, StationAdvice
from bikecast.dispatch.margins import station_margins
from bikecast.dispatch.moves import Move, plan
from bikecast.dispatch.pending import Pending
from bikecast.dispatch.request import RebalanceRequest
from bikecast.dispatch.risk import Course, Curves, Risk
from bikecast.dispatch.roads import Roads
from bikecast.dispatch.stock import Stock, from_gbfs, from_list
from bikecast.dispatch.walk import Demand
from bikecast.dispatch.window import Window
from bikecast.errors import InvalidInputError
from bikecast.model.demand.forecast import Forecast
from bikecast.model.demand.forecaster import Forecaster

_TOLERATED_FAILURES = 0.5
_TOLERATED_PART = 0.25  # of what a move would avoid


def check_model(forecaster: Forecaster) -> None:
    model = forecaster.model
    if not model.stations or model.flows != FLOWS:
        lack = f"forecasts {model.flows[0]} only" if model.stations else "forecasts the whole system only"
        raise InvalidInputError(f"{model.name} {lack}; advice needs departures and arrivals by station", "name")


def advise(
    forecaster: Forecaster,
    request: RebalanceRequest,
    feed: gbfs.Snapshot | None = None,
    provided: Sequence[WeatherRow] = (),
) -> Advice:
    """`feed` is the stock for a request that has none, and `provided` a weather provider's rows."""
    check_model(forecaster)
    model, known = forecaster.model, forecaster.stations()
    window, stock = Window(model.system.clock, request), _stock(request, feed, known)
    model_ids = {name: known[column].station_id for name, column in stock.columns.items()}
    forecast = forecaster.forecast(window.forecast_request(model_ids), provided)
    positions = [held.position for held in stock.held]
    if (depot := request.depot) and stock.held:
        positions.append((depot.latitude, depot.longitude))  # type: ignore[arg-type]
    roads = Roads(np.array([position or (None, None) for position in positions], float).reshape(-1, 2))
    pending = Pending.of(request, stock, station_index(known) | stock.columns, window)
    stations, moves = _advice(request, stock, window, forecast, roads, pending) if stock.held else ([], [])
    return Advice(
        model=model.name,
        version=model.version,
        observed_until=forecast.observed_until,
        stock_as_of=window.iso([int(stock.as_of.timestamp())])[0] if stock.as_of else None,
        times=window.iso(window.hour_starts.tolist()),
        until=window.iso([window.end])[0],
        weather=forecast.weather,  # type: ignore[typeddict-item]
        distance=roads.use,
        stations=stations,
        moves=moves,
        skipped=[
            SkippedStation(station_id=name, reason=reason, detail=detail) for name, reason, detail in stock.skipped
        ],
    )


def _stock(request: RebalanceRequest, feed: gbfs.Snapshot | None, known: Sequence[Station]) -> Stock:
    if request.stations is not None and request.station_status is not None:
        raise InvalidInputError("give the stock as stations or as station_status, not both", "stations")
    for name in ("station_information", "vehicle_types"):
        if request.station_status is None and getattr(request, name) is not None:
            raise InvalidInputError(f"{name} goes with station_status, which is missing", name)
    if request.station_status is not None:
        feed = gbfs.read_snapshot(request.station_status, request.station_information, request.vehicle_types)
    if request.stations is not None:
        stock, field, hint = from_list(request.stations, known), "stations", ""
    elif feed:
        stock, field, hint = from_gbfs(feed, known), "station_status", "; station_information may hold the other ids"
    else:
        raise InvalidInputError("give the stock as stations or station_status; this model has no GBFS feed", "stations")
    if not stock.columns:
        given = f"ids such as {stock.skipped[0].station_id!r}" if stock.skipped else "no stations"
        message = f"no station matches: the stock has {given}, and the model has ids such as {known[0].station_id!r}"
        raise InvalidInputError(message + hint, field)
    if request.depot and request.depot.id in stock.columns:
        raise InvalidInputError(f"{request.depot.id!r} is a station; give the depot another id", "depot.id")
    return stock


@torch.inference_mode()
def _advice(
    request: RebalanceRequest, stock: Stock, window: Window, forecast: Forecast, roads: Roads, pending: Pending
) -> tuple[list[StationAdvice], list[MoveAdvice]]:
    columns, bikes, docks = np.array([(held.column, held.bikes, held.docks) for held in stock.held]).T
    risk = Risk(Demand.of(*window.by_period(forecast.mean[:, columns], forecast.dispersion[:, columns])), docks)
    curves, course = risk.curves(window.lead), risk.course(bikes, pending.delivered, window.lead)
    # What a van has yet to bring cannot be taken, and a dock that it has yet to free cannot be filled.
    spare, room = bikes - pending.leaving[:-1], docks - bikes - pending.coming[:-1]
    later = pending.delivered[window.lead + 1 :, :-1].sum(axis=0)
    margins = station_margins(curves, request.failed_return_weight, course.stock_at_lead, later, spare, room)
    names = [held.station_id for held in stock.held]
    if depot := request.depot:
        names.append(depot.id)
        margins = margins.with_depot(
            depot.bikes - pending.leaving[-1], depot.capacity - depot.bikes - pending.coming[-1]
        )
    moves = plan(margins, roads, request.costs, request.max_bikes_moved)
    failing = np.pad(course.failures.sum(axis=-1), [(0, 0), (0, 1)])
    return _stations(request, stock, window, forecast, curves, course), _moves(moves, names, window, roads, failing)


def _stations(
    request: RebalanceRequest, stock: Stock, window: Window, forecast: Forecast, curves: Curves, course: Course
) -> list[StationAdvice]:
    trips = forecast.mean.sum(axis=0)[[held.column for held in stock.held]]
    targets = curves.targets(request.failed_return_weight)
    ranges = np.stack(curves.safe_ranges(trips, request.service_level), axis=-1).tolist()
    now = _rounded(course.failures.sum(axis=0))
    at_target = _rounded(curves.failures[np.arange(len(targets)), targets])
    hour_ends = np.diff(window.hour_of_period, append=-1) != 0
    empty, full = (_rounded(chances[hour_ends].T) for chances in (course.empty, course.full))
    act_by = [*window.iso(window.hour_starts[window.hour_of_period].tolist()), None]
    tolerable = (course.failures.sum(axis=-1).cumsum(axis=0) < _TOLERATED_FAILURES).sum(axis=0).tolist()
    statuses, ids = forecast.frame.statuses, forecast.station_ids
    return [
        StationAdvice(
            station_id=held.station_id,
            model_station_id=ids[held.column],
            name=held.name,
            latitude=held.position[0] if held.position else None,
            longitude=held.position[1] if held.position else None,
            status=statuses[held.column],  # type: ignore[typeddict-item]
            bikes=held.bikes,
            usable_docks=held.docks,
            target=target,
            safe_range=(low, high) if low <= high else None,
            failures_now={"pickups": now[place][0], "returns": now[place][1]},
            failures_at_target={"pickups": at_target[place][0], "returns": at_target[place][1]},
            chance_empty=empty[place],
            chance_full=full[place],
            act_by=act_by[tolerable[place]],
        )
        for place, (held, target, (low, high)) in enumerate(zip(stock.held, targets.tolist(), ranges, strict=True))
    ]


def _moves(moves: list[Move], names: list[str], window: Window, roads: Roads, failing: Floats) -> list[MoveAdvice]:
    """A move is due when its two ends begin to fail trips. `failing` is periods x places."""
    if not moves:
        return []
    sources, destinations, _, avoided = map(np.array, zip(*moves, strict=True))
    lost = (failing[:, sources] + failing[:, destinations]).cumsum(axis=0)
    periods = (lost < np.minimum(_TOLERATED_FAILURES, _TOLERATED_PART * avoided)).sum(axis=0).clip(max=len(lost) - 1)
    due = window.iso(np.maximum(window.period_starts, window.earliest_move).tolist())
    km = roads.km(sources, destinations).round(2)
    return [
        {
            "from": names[move.source],
            "to": names[move.destination],
            "bikes": move.bikes,
            "by": due[period],
            "distance_km": distance if roads.placed[move.source] and roads.placed[move.destination] else None,
            "failures_avoided": round(move.failures_avoided, 3),
        }
        for move, period, distance in zip(moves, periods.tolist(), km.tolist(), strict=True)
    ]


def _rounded(values: Floats) -> list[list[float]]:
    rows: list[list[float]] = values.astype(np.float64).round(3).tolist()
    return rows
