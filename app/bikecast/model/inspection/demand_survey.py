"""Reads the weights of a demand model's members as those of one wide network, and watches its neurons over a year."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.model import torchscript
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network.ensemble import LAYERS
from bikecast.model.inspection.anatomy import Layer, slopes, swings
from bikecast.model.inspection.groups import Group, by_typicality, cluster
from bikecast.model.inspection.labels import Facet, label_dips, label_neurons
from bikecast.model.inspection.sample_year import sample_year
from bikecast.model.inspection.trace import ensembles, named_layers


def survey(model: DemandModel) -> list[Layer]:
    """Returns both hidden layers, with their neurons' labels and groups."""
    calendar, weather, facets = sample_year(model)
    first, second = hidden_layers(model, calendar, weather)
    inputs = torch.cat([calendar, weather], 1).numpy()
    parts, names = ensembles(model), input_names(model)

    into_first = torch.cat([_from_inputs(part, inputs.shape[1]) for part in parts]).numpy()
    blocks = [member.T for part in parts for member in part.second]
    connected = torch.block_diag(*map(torch.ones_like, blocks)).bool()
    into_second = torch.block_diag(*blocks).where(connected, torch.nan).numpy()

    bypass, causes = np.zeros((second.shape[1], inputs.shape[1]), np.float32), _damping_causes(model)
    for neuron, cause in causes.items():
        source = names.index(cause)
        bypass[neuron, source] = slopes(second[:, neuron], inputs[:, source] - inputs[:, source].mean())

    def layer(depth: int, values: Floats, feeding: Floats, weights: Floats, causes: Mapping[int, str]) -> Layer:
        biases = [(part.first_bias, part.second_bias)[depth].flatten().numpy() for part in parts]
        labels = label_neurons(values, facets)
        return Layer(
            name=LAYERS[depth],
            weights=weights,
            biases=np.concatenate(biases),
            labels=[_damps(causes[neuron]) if neuron in causes else label for neuron, label in enumerate(labels)],
            slopes=slopes(values, feeding @ np.nan_to_num(weights).T),
            swings=swings(values),
            groups=_groups(values, facets, len(biases[0]), causes),
            dip_labels=label_dips(values, facets),
            bypass=bypass if causes else 0.0,
        )

    return [layer(0, first, inputs, into_first, {}), layer(1, second, first, into_second, causes)]


def system_groups(model: DemandModel) -> list[Group]:
    """Returns those of the last layer's groups that make the system's total, for much less work than `survey`."""
    calendar, weather, facets = sample_year(model)
    count = ensembles(model)[0].second_bias.numel()
    return _groups(hidden_layers(model, calendar, weather)[-1][:, :count], facets, count, _damping_causes(model))


def hidden_layers(model: DemandModel, calendar: Tensor, weather: Tensor) -> list[Floats]:
    """Returns each hidden layer as hours x neurons, from the hours' inputs."""
    with torchscript.running():
        none_added = torch.zeros(0, len(model.stations))
        return list(named_layers(model.network.expectation(calendar, weather[None], none_added)).values())


def input_names(model: DemandModel) -> list[str]:
    return [*model.network.calendar.names, *model.network.weather.names]


def _from_inputs(part: Any, inputs: int) -> Tensor:
    weights = torch.cat([part.from_calendar, part.from_weather], 1).transpose(1, 2).flatten(0, 1)
    return torch.nn.functional.pad(weights, (0, inputs - weights.size(1)), value=torch.nan)


def _damping_causes(model: DemandModel) -> dict[int, str]:
    """Returns the weather input that each damping neuron of the second layer passes on."""
    system, names = ensembles(model)[0], model.network.weather.names
    members, _, width = system.second.shape
    return {
        member * width + system.plain_neurons + gate: names[system.plain_inputs + gate]
        for member, gate in np.ndindex(members, width - system.plain_neurons)
    }


def _damps(cause: str) -> str:
    return f"fewer trips from {cause.replace('_', ' ')}"


def _groups(values: Floats, facets: Sequence[Facet], system_neurons: int, causes: Mapping[int, str]) -> list[Group]:
    """Groups the system's neurons and the stations' apart. Damping neurons go by their cause, such as rain."""
    free = np.setdiff1d(np.arange(values.shape[1]), list(causes))
    parts = [part for part in (free[free < system_neurons], free[free >= system_neurons]) if part.size]
    alike: list[NDArray[np.int64]] = [part[columns] for part in parts for columns in cluster(values[:, part])]
    means = np.stack([values[:, neurons].mean(axis=1) for neurons in alike], axis=1)
    labelled = list(zip(alike, label_neurons(means, facets), label_dips(means, facets), strict=True))
    kinds = {neuron: cause.split("_")[0] for neuron, cause in causes.items()}
    for kind in dict.fromkeys(kinds.values()):
        labelled.append((np.array([neuron for neuron in kinds if kinds[neuron] == kind]), _damps(kind), None))
    groups = []
    for members, label, dip_label in labelled:
        neurons, likeness = by_typicality(values, members)
        groups.append(Group(neurons, label, dip_label, likeness))
    return groups
