"""Each model's fleet, kept in the database so that the dispatcher and every driver see the same stops."""

from collections.abc import Callable

from sqlalchemy import Column, Connection, MetaData, Table, Text, select

from bikecast.dispatch.plans.fleet import Fleet
from bikecast.live.observations import Observations
from bikecast.model.demand.model import DemandModel

FLEETS = Table(
    "bikecast_fleets",
    MetaData(),
    Column("model", Text, primary_key=True),
    Column("fleet", Text, nullable=False),  # as JSON
)


def read_fleet(observations: Observations, model: DemandModel) -> Fleet:
    """Returns a model's fleet, which has no vans until some are entered."""
    with observations.reading(model, FLEETS) as scope:
        return _stored(scope.connection, scope.key) if scope else Fleet()


def change_fleet(observations: Observations, model: DemandModel, change: Callable[[Fleet], Fleet]) -> Fleet:
    """Stores and returns what `change` makes of a model's fleet. No other write comes in between."""
    with observations.writing(model, FLEETS) as scope:
        fleet = change(_stored(scope.connection, scope.key))
        scope.connection.execute(FLEETS.delete().filter_by(model=scope.key))
        scope.connection.execute(FLEETS.insert(), {"model": scope.key, "fleet": fleet.model_dump_json()})
    return fleet


def _stored(connection: Connection, key: str) -> Fleet:
    text = connection.scalar(select(FLEETS.c.fleet).filter_by(model=key))
    return Fleet.model_validate_json(text) if text else Fleet()
