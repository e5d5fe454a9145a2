"""`bikecast.backtest`."""

from collections.abc import Mapping

import pandas as pd

from bikecast.data.history import DataSet
from bikecast.dispatch.plans.request import MAX_VANS
from bikecast.errors import NotFoundError
from bikecast.model.demand.request import MAX_HOURS
from bikecast.predictor.checks import whole_number
from bikecast.predictor.results import DocumentResult, choose_table
from bikecast.progress import Progress, ignore_progress
from bikecast.settings import Settings
from bikecast.training.evaluation import evaluate
from bikecast.workflows.arguments import MAX_SEED, check_effort
from bikecast.workflows.events import with_events
from bikecast.workflows.sources import Location, data_set

_MAX_DAYS = 36_500


class BacktestResult(DocumentResult):
    """The figures of a backtest. Its document is what `bikecast backtest --json` prints."""

    def to_pandas(self, table: str = "overall") -> pd.DataFrame:
        """Returns one of the tables, such as `overall`, `by_lead`, `by_hour`, `by_station` or `failed_trips`."""
        tables = {name: rows for name, rows in self._document.items() if isinstance(rows, Mapping)}
        frame = pd.DataFrame.from_dict(choose_table(tables, table), orient="index")
        return frame.rename(columns={0: table})  # a table of plain numbers has one column


def backtest(
    data: Location | DataSet,
    *,
    days: int = 28,
    hours: int = 24,
    start_hour: int = 0,
    weather: bool = True,
    vans: int = 0,
    events_of: str | None = None,
    store: Location | None = None,
    seed: int = 0,
    effort: float = 1.0,
    progress: Progress = ignore_progress,
) -> BacktestResult:
    """Trains on all but the last `days` of a data set, forecasts those one by one, and scores the forecasts.

    Each forecast covers `hours` from `start_hour` o'clock, and with `weather` is given the weather that then happened.
    With `vans`, the days are also replayed with that many vans following plans. `events_of` names a model in `store`
    whose events apply.
    """
    data = data_set(data)
    if events_of is not None and not (data := with_events(data, Settings(store=store), events_of)).events:
        raise NotFoundError(f"no events of this system are stored for {events_of!r}", "events_of")
    figures = evaluate(
        data,
        days=whole_number(days, "days", 1, _MAX_DAYS),
        hours=whole_number(hours, "hours", 1, MAX_HOURS),
        start_hour=whole_number(start_hour, "start_hour", 0, 23),
        with_weather=weather,
        seed=whole_number(seed, "seed", 0, MAX_SEED),
        vans=whole_number(vans, "vans", 0, MAX_VANS - 1),
        progress=progress,
        effort=check_effort(effort),
    )
    return BacktestResult(figures)
