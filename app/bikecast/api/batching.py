"""Small forecasts that arrive together share one pass of the network."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from bikecast.api import limits
from bikecast.model.demand.forecast import Forecast
from bikecast.model.demand.forecaster import Forecaster, PreparedRequest

_TURNS_TO_ARRIVE = 2  # one to read a request from its socket, and one to validate it

Waiting = tuple[PreparedRequest, asyncio.Future[Forecast]]


class Batcher:
    """Gathers requests into batches. One runs once the event loop has nothing to add, so none waits on a timer."""

    def __init__(self) -> None:
        self._waiting: defaultdict[Forecaster, list[Waiting]] = defaultdict(list)
        self._cells = 0
        self._watching = False

    def forecast(self, forecaster: Forecaster, request: PreparedRequest, cells: int) -> asyncio.Future[Forecast]:
        """Adds a request to the next batch, which runs on the event loop. `cells` is the request's cost."""
        loop = asyncio.get_running_loop()
        if not self._watching:
            self._watching = True
            loop.call_soon(self._run_when_quiet, 0, 0)
        answer = loop.create_future()
        self._waiting[forecaster].append((request, answer))
        self._cells += cells
        if self._cells > limits.BATCH_CELLS:
            self._run()
        return answer

    def _run_when_quiet(self, cells_before: int, quiet_turns: int) -> None:
        quiet_turns = quiet_turns + 1 if self._cells == cells_before else 0
        if quiet_turns < _TURNS_TO_ARRIVE:
            asyncio.get_running_loop().call_soon(self._run_when_quiet, self._cells, quiet_turns)
        else:
            self._watching = False
            self._run()

    def _run(self) -> None:
        batches = self._waiting
        self._waiting = defaultdict(list)
        self._cells = 0
        for forecaster, waiting in batches.items():
            results: Sequence[Forecast | Exception]
            try:
                results = forecaster.forecast_batch([request for request, _ in waiting])
            except Exception as error:
                results = [error] * len(waiting)
            for (_, answer), result in zip(waiting, results, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(result, Exception):
                    answer.set_exception(result)
                else:
                    answer.set_result(result)
