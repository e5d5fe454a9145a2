"""`bikecast.promote` and `bikecast.rollback`."""

from contextlib import closing, suppress

from bikecast.errors import UnavailableError
from bikecast.live.observations import Observations
from bikecast.settings import Settings
from bikecast.store.store import Store
from bikecast.training.promotion import served_model
from bikecast.workflows.sources import Location


def promote(name: str, version: str | int, *, store: Location | None = None) -> None:
    """Makes a version current, whatever its scores. Running servers take it up by themselves."""
    settings = Settings(store=store)
    claim_observations(settings, name)
    Store(settings.store).promote(name, str(version))


def rollback(name: str, *, store: Location | None = None) -> str:
    """Undoes the last promotion, and returns the version that is current again."""
    settings = Settings(store=store)
    claim_observations(settings, name)
    return Store(settings.store).rollback(name)


def claim_observations(settings: Settings, name: str) -> None:
    """Ties observations that name no city, as the first release stored them, to the version that is about to go."""
    if model := served_model(Store(settings.store), name):
        with closing(Observations(settings.database)) as observations, suppress(UnavailableError):
            observations.claim(model)
