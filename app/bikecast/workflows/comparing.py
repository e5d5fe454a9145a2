"""`bikecast.compare`."""

from contextlib import closing
from typing import Any

import pandas as pd

from bikecast.data.history import DataSet
from bikecast.errors import InvalidInputError
from bikecast.live.observations import Observations
from bikecast.model.demand.model import DemandModel
from bikecast.predictor.results import DocumentResult
from bikecast.settings import Settings
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.comparison import compare_versions, own_counts
from bikecast.training.versions import TrainedVersion
from bikecast.workflows.events import with_events
from bikecast.workflows.sources import Location, data_set


class ComparisonResult(DocumentResult):
    """Two versions side by side."""

    @property
    def days(self) -> dict[str, Any] | None:
        """The `count` of days scored, `first` and `until`. None if the versions have nothing in common to score."""
        days: dict[str, Any] | None = self._document["days"]
        return days

    @property
    def second_lacks(self) -> list[str]:
        """The ways in which the second version's data is for another system, older or poorer than the first's."""
        return list(self._document["second_lacks"])

    def to_pandas(self) -> pd.DataFrame:
        """Returns a row for each version: what it was built on, and its scores."""
        return pd.DataFrame(self._document["versions"]).set_index("version")


def compare(
    name: str,
    first: str | int,
    second: str | int,
    *,
    data: Location | DataSet | None = None,
    store: Location | None = None,
) -> ComparisonResult:
    """Scores two versions of a demand model on the same days, and says what each was built on.

    The days are among the last of `data`: by default the newer version's last weeks, and what was observed since.
    """
    settings = Settings(store=store)
    versions = []
    for number in (first, second):
        model = load(Store(settings.store).read(name, str(number)))
        if not isinstance(model, DemandModel):
            message = f"{name} version {number} is a table model, which has no days; `models list` shows its scores"
            raise InvalidInputError(message, "name")
        versions.append(TrainedVersion.of(model))
    if data is None:
        # Counts by station serve a model of the whole system too, but not the reverse.
        newer = max(versions, key=lambda version: (bool(version.model.stations), version.has_counts, version.end_hour))
        with closing(Observations(settings.database)) as observations:
            observed = observations.of(newer.model)
            observations.refresh()
            data = own_counts(newer.model, observed)
    return ComparisonResult(compare_versions(versions[0], versions[1], with_events(data_set(data), settings, name)))
