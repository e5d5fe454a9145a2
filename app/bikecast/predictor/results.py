"""What a predictor returns: each result is the route's answer, and a data frame."""

from __future__ import annotations  # or a notebook, which reads signatures, would fail on the name `pd`

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import orjson

from bikecast.clock import Clock
from bikecast.data.history import Floats
from bikecast.dispatch.plans import orders
from bikecast.dispatch.plans.answer import Plan
from bikecast.errors import InvalidInputError
from bikecast.model.demand.forecast import Forecast
from bikecast.model.demand.forecaster import Forecaster

# A server makes a result for each request, and must not pay for pandas or Plotly.
if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

_TIME_COLUMNS = ("time", "by", "act_by", "arrive", "depart")


class Result(ABC):
    """An answer of a `Predictor`."""

    @abstractmethod
    def document(self) -> Mapping[str, Any]:
        """Returns the route's answer. Its lists of numbers may be numpy arrays."""

    @abstractmethod
    def to_pandas(self) -> pd.DataFrame:
        """Returns the answer's main table."""

    def to_json(self) -> bytes:
        """Returns the route's answer as JSON."""
        return orjson.dumps(self.document(), option=orjson.OPT_SERIALIZE_NUMPY)

    def to_dict(self) -> dict[str, Any]:
        """Returns the route's answer in plain lists and dictionaries."""
        answer: dict[str, Any] = orjson.loads(self.to_json())
        return answer

    def __repr__(self) -> str:
        return f"{type(self).__name__}\n{self.to_pandas()}"


class ForecastResult(Result):
    """Demand by the hour. A count's variance is `mean + dispersion * mean**2`."""

    def __init__(self, forecast: Forecast, forecaster: Forecaster) -> None:
        self._forecast, self._forecaster = forecast, forecaster

    @property
    def station_ids(self) -> Sequence[str]:
        return self._forecast.station_ids

    @property
    def flows(self) -> tuple[str, ...]:
        """Departures, arrivals or both."""
        return self._forecaster.model.flows

    @property
    def mean(self) -> Floats:
        """Hours x stations x flows, like `dispersion`."""
        return self._forecast.mean

    @property
    def dispersion(self) -> Floats:
        return self._forecast.dispersion

    @property
    def system_mean(self) -> Floats:
        """Hours x flows, like `system_dispersion`."""
        return self._forecast.system_mean

    @property
    def system_dispersion(self) -> Floats:
        return self._forecast.system_dispersion

    @property
    def observed_until(self) -> str | None:
        """The end of the latest counts that the forecast has used."""
        return self._forecast.observed_until

    @property
    def doubted_hours(self) -> Sequence[Mapping[str, Any]]:
        """The hours whose counts were left out, because they cannot be true."""
        return self._forecast.doubted_hours

    @property
    def doubted_inputs(self) -> Sequence[str]:
        """The weather fields whose values look as if they were in a wrong unit."""
        return self._forecast.doubted_inputs

    @property
    def unfamiliar_inputs(self) -> Sequence[str]:
        """The weather fields with a value outside what any training saw."""
        return self._forecast.unfamiliar_inputs

    @property
    def weather(self) -> Sequence[str]:
        """For each hour, where its weather came from: given, provider or typical."""
        return self._forecast.weather

    def document(self) -> dict[str, Any]:
        return self._forecast.document()

    def to_pandas(self) -> pd.DataFrame:
        """Returns the columns of `bikecast forecast`'s CSV, a row for each station and hour, with zoned times."""
        from bikecast.model.demand.export import forecast_table

        frame = forecast_table(self.document(), self._forecaster.stations()).to_pandas()
        return _with_zoned_times(frame, self._forecaster.model.system.clock)

    def to_bytes(self, suffix: str) -> bytes:
        """Returns the content of a `.csv`, `.parquet` or `.json` file, as `bikecast forecast` writes it."""
        from bikecast.model.demand.export import export

        return export(self.document(), self._forecaster.stations(), suffix)

    def plot(self, station: str | int | None = None) -> Figure:
        """Returns a Plotly figure of one station, after the counts that led up to it.

        The default is the system, or the station if the forecast was for only one.
        """
        from bikecast.predictor.plot import forecast_figure

        return forecast_figure(self._forecast, self._forecaster, station)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        """Draws the forecast in a notebook that knows Plotly's format, such as JupyterLab or VS Code."""
        return {"application/vnd.plotly.v1+json": orjson.loads(self.plot().to_json())}

    def _repr_html_(self) -> str:
        """Draws it in any other, and in exported pages. Plotly's script would add megabytes, so it is linked."""
        return str(self.plot().to_html(full_html=False, include_plotlyjs="cdn"))


class DocumentResult(Result):
    """A result whose answer is already a document."""

    def __init__(self, document: Mapping[str, Any], clock: Clock | None = None, index: Any = None) -> None:
        """`clock` is a demand model's, and `index` that of the frame of rows which a table model was given."""
        self._document, self._clock, self._index = document, clock, index

    def document(self) -> Mapping[str, Any]:
        return self._document

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(max_rows=20)

    def _frame(self, rows: Iterable[Mapping[str, Any]], columns: Iterable[str] = ()) -> pd.DataFrame:
        """Returns rows as a frame, with `a: {b: 1}` as the column `a_b`. `columns` are those of an empty one."""
        import pandas as pd

        flat = pd.json_normalize([dict(row) for row in rows], sep="_")
        frame = flat if len(flat) else pd.DataFrame(columns=list(columns))
        return _with_zoned_times(frame, self._clock) if self._clock else frame


class AdviceResult(DocumentResult):
    """Stock targets, and the moves that are worth making."""

    @property
    def moves(self) -> pd.DataFrame:
        """A row for each move, the best first. It can be sent back as `pending_moves`."""
        return self._frame(self._document["moves"], ("from", "to", "bikes", "by", "distance_km", "failures_avoided"))

    @property
    def stations(self) -> pd.DataFrame:
        """A row for each station: its stock, target and expected failures."""
        return self._frame(self._document["stations"], ("station_id", "bikes", "target"))

    @property
    def skipped(self) -> pd.DataFrame:
        """A row for each station that got no advice, with the reason."""
        return self._frame(self._document["skipped"], ("station_id", "reason", "detail"))

    def to_pandas(self) -> pd.DataFrame:
        """Returns `moves`."""
        return self.moves


class PlanResult(DocumentResult):
    """A route for each van."""

    def to_pandas(self) -> pd.DataFrame:
        """Returns a row for each stop, van by van."""
        return self._frame(orders.stop_rows(self._plan()), orders.COLUMNS)

    def to_html(self) -> str:
        """Returns the work orders: a page to print, with a sheet for each driver."""
        return orders.to_html(self._plan())

    def _plan(self) -> Plan:
        return cast(Plan, self._document)


class ScoresResult(DocumentResult):
    """How the forecasts that the service kept compare with what was then counted."""

    def to_pandas(self, table: str = "by_day") -> pd.DataFrame:
        """Returns the table `by_day`, `by_station` or `doubted_hours`, or the single row `overall` or `system`."""
        tables = {name: rows for name, rows in self._document.items() if isinstance(rows, list | Mapping)}
        rows = choose_table(tables, table)
        return self._frame([rows] if isinstance(rows, Mapping) else rows)


class DemandExplanationResult(DocumentResult):
    """Why each hour's forecast is high or low."""

    def to_pandas(self) -> pd.DataFrame:
        """Returns a row for each flow and hour: the mean, the factors whose product it is, and a sentence."""
        answer, rows = self.to_dict(), []
        for flow, explained in answer["flows"].items():
            for hour, time in enumerate(answer["times"]):
                factors = {name: values[hour] for name, values in explained["factors"].items()}
                mean, reason = explained["mean"][hour], explained["reasons"][hour]
                rows.append({"time": time, "flow": flow, "mean": mean, **factors, "reason": reason})
        return self._frame(rows)


class PredictionResult(DocumentResult):
    """A table model's number or class for each row."""

    def to_pandas(self) -> pd.DataFrame:
        """Returns the column `prediction`, with the index of the rows that were given."""
        import pandas as pd

        return pd.DataFrame({"prediction": self._document["predictions"]}, self._index)


class TableExplanationResult(DocumentResult):
    """What each column adds to a table model's prediction."""

    def to_pandas(self) -> pd.DataFrame:
        """Returns a row for each output and given row. The baseline and the `effect_` columns add up to `value`."""
        import pandas as pd

        frames = []
        for output, explained in self._document["outputs"].items():
            effects = {f"effect_{column}": values for column, values in explained["effects"].items()}
            columns = {"output": output, "value": explained["output"], "baseline": explained["baseline"], **effects}
            frames.append(pd.DataFrame(columns, self._index))
        return pd.concat(frames)


def choose_table(tables: Mapping[str, Any], name: str) -> Any:
    """Returns the table that `to_pandas` was asked for."""
    if name not in tables:
        raise InvalidInputError(f"table: there is no {name!r}, only {', '.join(tables)}", "table")
    return tables[name]


def _with_zoned_times(frame: pd.DataFrame, clock: Clock) -> pd.DataFrame:
    import pandas as pd

    for column in frame.columns.intersection(list(_TIME_COLUMNS)):
        frame[column] = pd.to_datetime(frame[column], utc=True, format="ISO8601").dt.tz_convert(clock.timezone)
    return frame
