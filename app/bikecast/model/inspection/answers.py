"""The shapes of inspection's answers. Lists of numbers are numpy arrays until they are written as JSON."""

from typing import Annotated, NotRequired, TypedDict

from pydantic import Field


class LayerValues(TypedDict):
    name: str
    neurons: Annotated[list[int], Field(description="The neuron in each column of `values`.")]
    values: Annotated[list[list[float]], Field(description="A row for each hour or table row.")]


class Contributions(TypedDict):
    """In each hour or row, `baseline` plus the sum of `values` is `output`."""

    values: Annotated[list[list[float]], Field(description="Activation times weight, in the last layer's columns.")]
    baseline: list[float]
    baseline_terms: Annotated[dict[str, list[float]], Field(description="What `baseline` is the sum of.")]
    output: Annotated[list[float], Field(description="For demand, the log of the mean before events and closures.")]


class Ranked(TypedDict):
    """A neuron of the last layer."""

    neuron: int
    label: str
    importance: Annotated[float, Field(description="The mean size of its contribution, before `scale_neurons`.")]
    correlation: Annotated[float, Field(description="Of its activation with the first output, over the request.")]
    blame: NotRequired[Annotated[float, Field(description="The share of the squared miss that `best_scale` removes.")]]
    best_scale: NotRequired[Annotated[float, Field(description="The further factor that would miss least.")]]


class Dissection(TypedDict):
    layers: list[LayerValues]
    contributions: Annotated[dict[str, Contributions], Field(description="By flow, target or class.")]
    ranking: Annotated[list[Ranked], Field(description="By blame if `actual` was given, else by importance.")]


class GroupEffects(TypedDict):
    """Neurons of one layer that respond alike, or a single one."""

    group: int
    neurons: Annotated[list[int], Field(description="The most typical first.")]
    label: Annotated[str, Field(description="Where they fire.")]
    dip_label: Annotated[str | None, Field(description="Where they go below zero, and work against their weight.")]
    likeness: Annotated[float, Field(description="The mean correlation between them.")]
    activation: Annotated[list[float], Field(description="Their mean, in each hour or row.")]
    output_weights: Annotated[dict[str, float], Field(description="The sum of theirs.")]
    effects: Annotated[dict[str, list[float]], Field(description="`predicted`, less the same with them silenced.")]


class Effects(TypedDict):
    layer: str
    predicted: Annotated[dict[str, list[float]], Field(description="Trips, the target, or each class's probability.")]
    groups: Annotated[list[GroupEffects], Field(description="The largest effects first.")]


class Neuron(TypedDict):
    neuron: int
    group: Annotated[int, Field(description="The neurons of a layer that respond alike have the same.")]
    label: str
    bias: float
    weights: Annotated[dict[str, float], Field(description="By scaled input, or by neuron of the layer before.")]
    input_effects: Annotated[dict[str, float], Field(description="How far it moves, on average, with each input.")]
    output_weights: Annotated[dict[str, float], Field(description="Exact in the last layer; before it, on average.")]


class LayerNeurons(TypedDict):
    name: str
    neurons: list[Neuron]


class Neurons(TypedDict):
    layers: list[LayerNeurons]
    output_bias: dict[str, float]


class Factors(TypedDict):
    """In each hour, their product is the mean."""

    average_hour: Annotated[list[float], Field(description="Trips in an average hour of a year without holidays.")]
    time_of_week: list[float]
    season: Annotated[list[float], Field(description="The time of year, with its daylight and typical weather.")]
    holiday: list[float]
    weather: Annotated[list[float], Field(description="Against the weather that is typical of the season.")]
    recent_counts: list[float]
    new_stations: list[float]
    events: list[float]
    closures: list[float]


class FlowExplanation(TypedDict):
    mean: list[float]
    factors: Factors
    reasons: Annotated[list[str], Field(description="Each hour's main factors in a sentence.")]


class OutputExplanation(TypedDict):
    """In each row, `baseline` plus the sum of `effects` is `output`."""

    baseline: Annotated[float, Field(description="The output for the mean of the training rows.")]
    effects: Annotated[dict[str, list[float]], Field(description="By column.")]
    output: list[float]
