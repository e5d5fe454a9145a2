"""Hourly demand forecasts and stock advice for bike-share dispatch.

    town = bikecast.load("town")
    town.forecast(start="2026-06-02T07:00", hours=24).to_pandas()

Everything public is importable from here; docs/python.md is the manual.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bikecast.errors import (
    BikecastError,
    DamagedVersionError,
    InvalidInputError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
)

if TYPE_CHECKING:
    from bikecast.predictor.inputs import Closure
    from bikecast.predictor.loading import load
    from bikecast.predictor.predictor import Predictor
    from bikecast.predictor.results import (
        AdviceResult,
        DemandExplanationResult,
        ForecastResult,
        PlanResult,
        PredictionResult,
        Result,
        ScoresResult,
        TableExplanationResult,
    )
    from bikecast.workflows.backtesting import BacktestResult, backtest
    from bikecast.workflows.comparing import ComparisonResult, compare
    from bikecast.workflows.importing import ImportResult, import_data
    from bikecast.workflows.initialising import InitResult, init
    from bikecast.workflows.promoting import promote, rollback
    from bikecast.workflows.training import TrainingResult, train

__all__ = [
    "AdviceResult",
    "BacktestResult",
    "BikecastError",
    "Closure",
    "ComparisonResult",
    "DamagedVersionError",
    "DemandExplanationResult",
    "ForecastResult",
    "ImportResult",
    "InitResult",
    "InvalidInputError",
    "NotFoundError",
    "PlanResult",
    "PredictionResult",
    "Predictor",
    "Result",
    "ScoresResult",
    "TableExplanationResult",
    "TooLargeError",
    "TrainingResult",
    "UnavailableError",
    "backtest",
    "compare",
    "import_data",
    "init",
    "load",
    "promote",
    "rollback",
    "train",
]

# These take seconds to import, which `bikecast --help` must not pay, so each waits until it is first used.
_MODULE_OF = {
    "AdviceResult": "predictor.results",
    "BacktestResult": "workflows.backtesting",
    "Closure": "predictor.inputs",
    "ComparisonResult": "workflows.comparing",
    "DemandExplanationResult": "predictor.results",
    "ForecastResult": "predictor.results",
    "ImportResult": "workflows.importing",
    "InitResult": "workflows.initialising",
    "PlanResult": "predictor.results",
    "PredictionResult": "predictor.results",
    "Predictor": "predictor.predictor",
    "Result": "predictor.results",
    "ScoresResult": "predictor.results",
    "TableExplanationResult": "predictor.results",
    "TrainingResult": "workflows.training",
    "backtest": "workflows.backtesting",
    "compare": "workflows.comparing",
    "import_data": "workflows.importing",
    "init": "workflows.initialising",
    "load": "predictor.loading",
    "promote": "workflows.promoting",
    "rollback": "workflows.promoting",
    "train": "workflows.training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'bikecast' has no attribute {name!r}")
    return getattr(import_module(f"bikecast.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
