"""A demand model as the files of a version."""

from dataclasses import dataclass
from typing import Any, Self

from bikecast.data.history import FLOWS
from bikecast.model import torchscript
from bikecast.model.demand.metadata import TrainingMetadata
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network.ensemble import LAYERS
from bikecast.model.demand.network.whole import METHODS, DemandNetwork
from bikecast.model.demand.settings import DemandSettings
from bikecast.model.scaling import SCALING_FILE, Scaling
from bikecast.training.demand.pretrained import MEMBERS
from bikecast.training.report.findings import Losses


@dataclass(frozen=True)
class Fitted:
    files: dict[str, bytes]
    manifest: dict[str, Any]
    losses: Losses

    @classmethod
    def of(
        cls,
        network: DemandNetwork,
        settings: DemandSettings,
        flows: list[int],
        metadata: TrainingMetadata,
        scaling: Scaling,
        weather_ranges: dict[str, tuple[float, float]],
        losses: Losses,
    ) -> Self:
        """Scripts a network and describes it. `flows` are positions in FLOWS."""
        ensembles = [ensemble for ensemble in (network.expectation.system, network.expectation.stations) if ensemble]
        widths = [sum(ensemble.second.size(axis) for ensemble in ensembles) * MEMBERS for axis in (1, 2)]
        manifest = {
            "kind": "demand",
            "flows": [FLOWS[position] for position in flows],
            "features": {"calendar": network.calendar.names, "weather": network.weather.names},
            "weather_ranges": {name: seen for name, seen in weather_ranges.items() if name in network.weather.fields},
            "layers": dict(zip(LAYERS, widths, strict=True)),
            "members": MEMBERS,
            "settings": settings.document(),
        }
        files = torchscript.export(network, METHODS) | metadata.to_files() | {SCALING_FILE: scaling.to_json()}
        return cls(files, manifest, losses)

    def load(self, name: str = "unsaved") -> DemandModel:
        return DemandModel(name, "0", self.manifest, self.files)
