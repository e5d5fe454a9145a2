"""The answer of the scores route."""

from typing import Annotated, TypedDict

from pydantic import ConfigDict, Field, with_config

from bikecast.model.demand.doubts import DoubtedHour

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


@with_config(ConfigDict(use_attribute_docstrings=True))
class Figures(TypedDict):
    """The scores of some hours. A ratio is null if they hold no trip, and the weekly mean's if it had no counts."""

    counted: float
    """The departures and arrivals that were scored."""
    forecast: float
    """The forecast's mean for the same."""
    wql: float | None
    """The quantile loss over the deciles, for each trip counted. Lower is better."""
    weekly_mean_wql: float | None
    gain: float | None
    """The part of the weekly mean's loss that the forecast saved."""
    mae: float | None
    """The mean absolute error of the median, for one hour and flow."""
    weekly_mean_mae: float | None
    bias: float | None
    """Trips forecast less trips counted, as a part of the latter."""
    weekly_mean_bias: float | None
    coverage_80: float | None
    """The part of the counts that lay within the 80% interval."""
    weekly_mean_coverage_80: float | None


class StockFigures(Figures):
    empty_hours: float | None
    """Hours in which a station had no bike, summed over stations. Null if no shares were posted or sampled."""
    full_hours: float | None
    """The same, for no free dock."""


class DayFigures(StockFigures):
    date: Annotated[str, Field(json_schema_extra={"format": "date"})]
    hours: int
    """How many of the day's hours were scored."""
    version: str
    """The version that made the forecast."""
    recorded_at: Time
    weather: dict[str, int]
    """How many of the forecast's hours had weather that was `given`, the `provider`'s or `typical`."""


class StationFigures(StockFigures):
    station_id: str


@with_config(ConfigDict(use_attribute_docstrings=True))
class Scores(TypedDict):
    model: str
    version: str
    first_day: str | None
    """The first of the days asked for. Null until counts are observed."""
    last_day: str | None
    overall: StockFigures
    """Over every station's hours. For a model of a whole system, over the system's."""
    system: Figures
    """Over the hourly totals of the system."""
    by_day: list[DayFigures]
    """The days that have both a kept forecast and observed counts."""
    by_station: list[StationFigures]
    doubted_hours: list[DoubtedHour]
    """These are left out of every figure."""
