"""Small forecasts that arrive in the same turn of the event loop share one pass of the network."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from bikecast.api import limits
from bikecast.model.demand.forecast import Forecast
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest

Waiting = tuple[ForecastRequest, asyncio.Future[Forecast]]


class Batcher:
    """Nothing waits for a batch to fill: a request that arrives alone is answered alone."""

    def __init__(self) -> None:
        self._waiting: defaultdict[Forecaster, list[Waiting]] = defaultdict(list)
        self._cells = 0

    def forecast(self, forecaster: Forecaster, request: ForecastRequest, cells: int) -> "asyncio.Future[Forecast]":
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._run)
        answer = loop.create_future()
        self._waiting[forecaster].append((request, answer))
        self._cells += cells
        if self._cells > limits.BATCH_CELLS:
            self._run()
        return answer

    def _run(self) -> None:
        batches, self._waiting, self._cells = self._waiting, defaultdict(list), 0
        for forecaster, waiting in batches.items():
            results: Sequence[Forecast | Exception]
            try:
                results = forecaster.forecast_many([request for request, _ in waiting])
            except Exception as error:
                results = [error] * len(waiting)
            for (_, answer), result in zip(waiting, results, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(result, Exception):
                    answer.set_exception(result)
                else:
                    answer.set_result(result)
