"""One pass of the network for requests that differ only in their weather."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bikecast.data.history import Floats
from bikecast.model.demand import distribution
from bikecast.model.demand.forecast import Forecast, ForecastBatch
from bikecast.model.demand.model import DemandModel
from bikecast.model.demand.network.expectation import NetworkOutput
from bikecast.model.demand.request import ForecastRequest
from bikecast.model.demand.serving.window import PreparedWindow

_SOURCES = np.array(["typical", "given", "provider"], object)


@dataclass(frozen=True)
class BatchResult:
    """What `DemandNetwork.predict` returned. It is before closures, and covers every station."""

    model: DemandModel
    window: PreparedWindow
    mean: Tensor
    """batch x hours x series x flows, like `dispersion`."""
    dispersion: Tensor
    unknown: Tensor
    """batch x channels x hours."""
    output: NetworkOutput

    @classmethod
    def of(
        cls, model: DemandModel, window: PreparedWindow, weather: Floats, scales: list[Tensor] | None = None
    ) -> "BatchResult":
        """Runs the network on a batch of weather. Needs `torchscript.running()`."""
        return cls(model, window, *model.network.predict(window.features, model.weather_tensor(weather), scales))

    def forecasts(self, request: ForecastRequest, provided: NDArray[np.bool_] | None = None) -> list[Forecast]:
        """Each request's answer. `provided` marks the hours whose weather could come only from the provider."""
        batch, unknown = self._as_asked(request), self.unknown.numpy()
        sources = ~unknown.all(axis=1) * (1 if provided is None else 1 + provided)
        fields = [fields[0] for fields in self.model.weather_channels.values()]
        gaps = np.asarray(unknown.any(axis=2)).tolist()
        return [
            Forecast(batch, position, labels, list(dict.fromkeys(compress(fields, gaps[position]))))
            for position, labels in enumerate(_SOURCES[sources].tolist())
        ]

    def _as_asked(self, request: ForecastRequest) -> ForecastBatch:
        """With the request's closures, stations and quantiles."""
        model, window, mean, dispersion = self.model, self.window, self.mean, self.dispersion
        if request.closures:
            open_shares = torch.from_numpy(window.open_shares(request.closures, model.system.clock))
            mean = model.network.close(window.features, mean, open_shares)
        ids = window.stations.ids
        statuses = window.statuses[: len(ids)]
        if request.stations is not None:
            ids, columns = request.stations, window.stations.find(request.stations, "stations")
            statuses, series = [statuses[column] for column in columns], torch.tensor([-1, *columns]) + 1
            mean, dispersion = mean[:, :, series], dispersion[:, :, series]
        mean, dispersion = (values.permute(0, 2, 3, 1).contiguous() for values in (mean, dispersion))
        levels = sorted(set(request.quantiles))
        return ForecastBatch(
            model=model.name,
            version=model.version,
            first_hour=window.first_hour,
            times=window.times,
            observed_until=window.observed_until,
            doubted_hours=window.doubted_hours,
            flows=model.flows,
            station_ids=ids,
            statuses=statuses,
            levels=tuple(map(str, levels)),
            means=mean.numpy(),
            rounded_means=mean.numpy().round(4),
            dispersions=dispersion.numpy(),
            quantiles=distribution.quantiles(mean, dispersion, levels).numpy(),
        )
