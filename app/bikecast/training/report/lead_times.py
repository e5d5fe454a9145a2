"""How a demand model's error grows with the time from a forecast to its hour."""

import numpy as np

from bikecast.model.demand.model import DemandModel
from bikecast.training.backtest import replay
from bikecast.training.report.accuracy import HeldOutDays
from bikecast.training.report.sections import Section, Table
from bikecast.training.report.wording import compared_with, difference, percentage
from bikecast.training.scores import Errors

# Eight forecasts that begin three hours apart on the clock give every band each hour of the day equally often. The
# daily forecasts alone, which all begin at one time, would confuse the lead with the hour.
_FORECASTS, _STAGGER_HOURS = 8, 3
_BANDS = (1, 3), (4, 12), (13, 24), (25, 48)


def by_lead_time(days: HeldOutDays, trial: DemandModel) -> list[Section]:
    """Makes a few more forecasts of the held-out days, and sets each hour beside the daily forecast of that hour."""
    first, end, hours = days.origins.start, days.origins.stop, _BANDS[-1][1]
    whole_days_apart = max(len(days.origins) - 3, 0) // (_FORECASTS - 1)
    origins = range(first, end, 24 * whole_days_apart + _STAGGER_HOURS)[:_FORECASTS]
    staggered = Errors(replay(trial, days.data, origins, hours)).finest.sum(axis=(2, 3))
    positions = np.array(origins)[:, None] - first + np.arange(hours)
    daily = days.by_hour.map(lambda values: np.pad(values.ravel(), (0, hours))[positions])
    in_both = (staggered.counts > 0) & (daily.counts > 0)

    rows, phrases = [], []
    for low, high in _BANDS:
        chosen = in_both & (np.arange(hours) >= low - 1) & (np.arange(hours) < high)
        band, daily_loss = staggered[chosen].sum(), float(daily[chosen].sum().pinball_loss)
        trips, loss, plain_loss = map(float, (band.trips, band.pinball_loss, band.weekly_mean_pinball_loss))
        if trips:
            errors = percentage(loss, trips), percentage(plain_loss, trips)
            rows.append([f"{low} to {high} h", *errors, difference(loss, plain_loss), difference(loss, daily_loss)])
            phrases.append(compared_with(loss, daily_loss, "the daily forecast's"))
    if not rows:
        return []
    finding = f"For {rows[0][0]} ahead, the error is {phrases[0]}."
    if len(rows) > 1:
        finding += f" For {rows[-1][0]} ahead, it is {rows[-1][-1]}."
    finding += f" That is from only {len(origins)} forecasts, so one odd day can tip it."
    notes = [
        f"The trial made {len(origins)} more forecasts, at different times of day. The rows cover different hours, so"
        f" compare within a row. The daily forecast is that of the same hours, made at {days.start_time}."
    ]
    headers = ["Made ahead", "Error", "Weekly mean's error", "Beside the weekly mean", "Beside the daily forecast"]
    return [Section("lead-times", "By lead time", finding, notes, tables=[Table(headers, rows)])]
