"""An operator who replays the week after a synthetic town's training, below the HTTP layer."""

import json

from bikecast.data.simulation import simulate
from bikecast.live.scores import expected_weather, recording
from bikecast.live.scores.scorecard import read_scores
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.request import ForecastRequest
from tests.conftest import END
from tests.demand import at, count_rows, tell

FIRST, LAST = END, END + 7 * 24


def midnight(day):
    return FIRST + 24 * day


def with_another_week(town):
    """Returns the town's data set, continued up to LAST."""
    longer = simulate(stations=12, days=77, end=LAST).data
    trained_on = longer.history.between(0, FIRST)
    trained_on.counts[:], trained_on.weather[:] = town.data.history.counts, town.data.history.weather
    return longer


class Replay:
    def __init__(self, observations, model, data):
        self.observations, self.model, self.data = observations, model, data
        self.forecaster = Forecaster(model, observations.of(model))

    def ask(self, start, **fields):
        """Returns the departures and arrivals forecast, and notes the weather as the route does."""
        request = ForecastRequest.model_validate_json(json.dumps({"start": at(start), **fields}))
        if not expected_weather.is_what_if(request):
            expected_weather.note_given(self.observations, self.forecaster, request)
        return float(self.forecaster.forecast(request).system_mean.sum())

    def tell(self, **fields):
        tell(self.observations, self.model, **fields)

    def post(self, day, days=1, **fields):
        self.tell(counts=count_rows(self.data, midnight(day), midnight(day + days)), **fields)

    def scores(self, days=7, last_day=None):
        recording.record(self.observations, self.forecaster, recording.days_to_record(self.forecaster))
        return read_scores(self.observations, self.forecaster, days, last_day)
