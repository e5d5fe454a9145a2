"""What bike-share systems have in common. Every training starts from it; `scripts/pretrain.py` fits it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from pydantic import BaseModel
from torch import Tensor

from bikecast.model.demand.corrections.stations import StationCorrection, StationRatios
from bikecast.model.demand.inputs.channels import CHANNELS
from bikecast.model.demand.inputs.weather import WeatherEncoder
from bikecast.model.demand.metadata import pack_arrays, unpack_arrays
from bikecast.model.demand.network.ensemble import Ensemble
from bikecast.model.scaling import Scaling

SHIPPED = Path(__file__).with_name("pretrained_weights")
MEMBERS = 5
_SYSTEM_WIDTHS, _STATION_WIDTHS = (32, 16), (32, 24)
# An average of a damping channel, such as the rain of the past day, starts at this cost in log trips.
_AVERAGE_DAMPING = 0.15
_ABOUT_FILE, _WEIGHTS_FILE = "about.json", "weights.npz"


class SharedInputs(BaseModel):
    """The inputs that the pretrained networks read. The default has none, for fitting them in the first place."""

    calendar: list[str] = []
    weather: list[str] = []
    """Those that damp demand come last."""
    damping: int = 0
    scaling: Scaling = Scaling((), (), ())
    limits: dict[str, tuple[float, float]] = {}
    """By channel, as in `ChannelClimate`."""
    weather_ranges: dict[str, tuple[float, float]] = {}
    """By request field, the lowest and the highest value that was seen."""


class About(BaseModel):
    """All that was fitted, except the networks' weights."""

    credit: list[str]
    inputs: SharedInputs
    departures_an_hour: float
    """At a usual station of a usual system."""
    deviations: dict[str, float]
    """For each group of the system correction's features, how far systems differ in a coefficient."""


def new_system_network(calendar: Sequence[str], weather: Sequence[str], damping: int, flows: int) -> Ensemble:
    """Returns a network for the system's total, with random weights."""
    network = Ensemble(MEMBERS, len(calendar), len(weather), damping, _SYSTEM_WIDTHS, flows)
    costs = {channel.name: channel.damping for channel in CHANNELS}
    with torch.no_grad():
        network.second[..., network.plain_neurons :] *= 0.1
        for gate, name in enumerate(weather[network.plain_inputs :], network.plain_neurons):
            network.second_bias[..., gate] = math.log(math.expm1(costs.get(name) or _AVERAGE_DAMPING))
    return network


def new_station_network(calendar: Sequence[str], weather: Sequence[str], outputs: int) -> Ensemble:
    """Returns a network for the stations' shares, with random weights."""
    return Ensemble(MEMBERS, len(calendar), len(weather), 0, _STATION_WIDTHS, outputs)


@dataclass(frozen=True)
class Pretrained:
    """Weights are matched by the inputs' names. An input that pretraining did not have starts with no effect."""

    about: About
    weights: Mapping[str, Tensor]
    """By `PART.NAME`. The parts are `system`, `stations` and `station_correction`."""

    @classmethod
    def read(cls, folder: Path) -> Pretrained:
        arrays = unpack_arrays((folder / _WEIGHTS_FILE).read_bytes())
        about = About.model_validate_json((folder / _ABOUT_FILE).read_bytes())
        return cls(about, {name: torch.from_numpy(values) for name, values in arrays.items()})

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _ABOUT_FILE).write_text(self.about.model_dump_json(indent=2) + "\n", "utf-8")
        arrays = {name: values.detach().numpy() for name, values in self.weights.items()}
        (folder / _WEIGHTS_FILE).write_bytes(pack_arrays(**arrays))

    @torch.no_grad()
    def system_network(self, calendar: Sequence[str], encoder: WeatherEncoder, flows: list[int]) -> Ensemble:
        """Returns the network of an average system, for these inputs and positions in FLOWS. Its level is arbitrary."""
        weather, inputs = encoder.names, self.about.inputs
        network = new_system_network(calendar, weather, encoder.damping_inputs, len(flows))
        self._copy_first_layer("system", network, calendar, weather[: network.plain_inputs])
        neurons = [str(number) for number in range(network.plain_neurons)]
        ours, theirs = _matches(
            [*neurons, *weather[network.plain_inputs :]], [*neurons, *inputs.weather[-inputs.damping :]]
        )
        for name in ("second", "second_bias"):
            getattr(network, name)[..., ours] = self.weights[f"system.{name}"][..., theirs]
        for name in ("output", "output_bias"):
            getattr(network, name).copy_(self.weights[f"system.{name}"][..., flows])
        return network

    @torch.no_grad()
    def station_network(self, calendar: Sequence[str], weather: Sequence[str], outputs: int) -> Ensemble:
        """Returns a network whose neurons know the ways in which stations differ, and whose stations are all alike."""
        network = new_station_network(calendar, weather, outputs)
        self._copy_first_layer("stations", network, calendar, weather)
        for name in ("second", "second_bias"):
            getattr(network, name).copy_(self.weights[f"stations.{name}"])
        return network

    def station_correction(self, ratios: StationRatios) -> StationCorrection:
        correction = StationCorrection(ratios)
        correction.load_state_dict(
            {name: self.weights[f"station_correction.{name}"] for name in correction.state_dict()}
        )
        return correction

    def _copy_first_layer(self, part: str, network: Ensemble, calendar: Sequence[str], weather: Sequence[str]) -> None:
        network.first_bias.copy_(self.weights[f"{part}.first_bias"])
        inputs = self.about.inputs
        for name, names in {
            "from_calendar": (calendar, inputs.calendar),
            "from_weather": (weather, inputs.weather),
        }.items():
            ours, theirs = _matches(*names)
            getattr(network, name).zero_()[:, ours] = self.weights[f"{part}.{name}"][:, theirs]


@cache
def shipped() -> Pretrained:
    return Pretrained.read(SHIPPED)


def _matches(ours: Sequence[str], theirs: Sequence[str]) -> tuple[list[int], list[int]]:
    """Returns the positions, in each list, of the names that both have."""
    shared = [name for name in ours if name in theirs]
    return [ours.index(name) for name in shared], [theirs.index(name) for name in shared]
