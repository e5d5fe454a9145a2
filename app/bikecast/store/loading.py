"""From a version's verified bytes to a model that can answer."""

from bikecast.errors import DamagedVersionError
from bikecast.model.demand.model import DemandModel
from bikecast.model.table.model import TableModel
from bikecast.store.migration import current_files
from bikecast.store.store import StoredVersion

KINDS: dict[str, type[DemandModel | TableModel]] = {"demand": DemandModel, "table": TableModel}


def load(stored: StoredVersion) -> DemandModel | TableModel:
    """Loads a version of any format that this release knows. One that cannot be loaded is damaged."""
    refused = f"{stored.name} version {stored.version} is refused"
    if (kind := stored.manifest.get("kind")) not in KINDS:
        raise DamagedVersionError(f"{refused}: this release knows no model of kind {kind!r}; upgrade bikecast")
    try:
        return KINDS[kind](stored.name, stored.version, stored.manifest, current_files(stored))
    except Exception as error:  # torch, numpy and pydantic each have their own errors for content they cannot read
        cause = str(error).strip().partition("\n")[0]
        raise DamagedVersionError(f"{refused}: it cannot be loaded ({type(error).__name__}: {cause})") from error
