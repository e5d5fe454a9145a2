"""How a demand model's trial did on the held-out days: overall, by day and by hour of the day."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bikecast.data.history import DataSet
from bikecast.model.scoring import Comparison, ErrorSums
from bikecast.training.backtest import Replayed
from bikecast.training.report import charts
from bikecast.training.report.findings import HeldOut
from bikecast.training.report.sections import Section, Table
from bikecast.training.report.wording import (
    UNKNOWN,
    compared_with,
    counted,
    difference,
    format_number,
    hours_of_day,
    is_higher,
    listed,
    miss,
    percentage,
)
from bikecast.training.scores import Errors

BREAKDOWN_HEADERS = ("Counted", "Forecast", "Total was", "Error", "Weekly mean's error", "Beside the weekly mean")

_NARROW_BELOW, _WIDE_ABOVE = 0.75, 0.9  # of the hours, within the 80% interval
_BUSY_HOUR = 0.01  # of the day's trips: nobody dispatches for the quieter ones
_NOTABLE_BIAS = 0.15


def breakdown_cells(sums: ErrorSums) -> list[str]:
    """Returns the cells under BREAKDOWN_HEADERS, for sums that are fully added up."""
    trips, forecast = float(sums.trips), float(sums.forecast_trips)
    loss, plain_loss = float(sums.pinball_loss), float(sums.weekly_mean_pinball_loss)
    errors = percentage(loss, trips), percentage(plain_loss, trips), difference(loss, plain_loss)
    return [f"{trips:,.0f}", f"{forecast:,.0f}", miss(forecast, trips), *errors]


def loses_to_weekly_mean(sums: ErrorSums) -> bool:
    """Returns whether the weekly mean did better, for sums that are fully added up."""
    return is_higher(float(sums.pinball_loss), float(sums.weekly_mean_pinball_loss))


def _sums_by(keys: NDArray[Any], sums: ErrorSums) -> dict[Any, ErrorSums]:
    """Adds up the sums that share a key, in the keys' order, leaving out those with no known count."""
    totals = {key: sums[keys == key].sum() for key in np.unique(keys).tolist()}
    return {key: total for key, total in totals.items() if total.counts}


class HeldOutDays:
    """A trial's day-ahead forecasts, beside the counts and the weekly mean."""

    def __init__(self, data: DataSet, replayed: Replayed, flows: Sequence[str]) -> None:
        self.data, self.replayed, self.errors = data, replayed, Errors(replayed)
        self.origins = range(int(replayed.origins[0]), int(replayed.origins[-1]) + 24, 24)
        self.trips_word = listed(flows)
        self.whose_hours = "each station's hours" if data.stations else "the system's hours"
        self.by_hour = self.errors.finest.sum(axis=(2, 3))
        """origins x hours."""
        clock = data.system.clock
        times = [clock.time(hour) for hour in range(self.origins.start, self.origins.stop)]
        self.period = f"{times[0]:%Y-%m-%d} to {times[-1]:%Y-%m-%d}"
        self.start_time = f"{times[0]:%H:%M}"
        self._times, self._first_flow = times, flows[0]
        self._day_names = [f"{time:%Y-%m-%d}" for time in times[12::24] for _ in range(24)]

    def overall(self) -> Section:
        """Returns the main scores, each labelled with what it is a score of."""
        finest, system = self.errors.finest.sum(), self.errors.system.sum()
        columns = {"Whole system": system} | ({"Each station": finest} if self.data.stations else {})
        cells = [_overall_cells(sums) for sums in columns.values()]
        rows = [[label, *(column[label] for column in cells)] for label in cells[0]]
        gain = compared_with(float(finest.pinball_loss), float(finest.weekly_mean_pinball_loss), "the weekly mean's")
        finding = f"Over {self.whose_hours}, the model's error is {gain}. {_interval_finding(system)}"
        if abs(system.forecast_trips / system.trips - 1) >= _NOTABLE_BIAS:
            finding += f" Its total over all days was {miss(float(system.forecast_trips), float(system.trips))}."
        notes = [
            f"The error is how far the hourly forecasts were off, as a share of the {self.trips_word} counted: 0% is"
            " perfect. It judges the whole range that was forecast, and is the quantile loss (wql) of the commands"
            " and the API.",
            "The weekly mean is a guess that needs no model: the mean count at the same hour and weekday over the four"
            " weeks before, or until there has been such a weekday, at the same hour of any day.",
            "The 80% interval is the range that should hold 8 counts in 10.",
        ]
        if self.data.stations:
            notes.append(
                "One station's hour has few trips, so chance alone gives it a large error. Its interval also holds"
                " more than 80%, since it ends on whole numbers."
            )
        return Section("scores", "Scores", finding, notes, tables=[Table(["Hourly forecasts of", *columns], rows)])

    def by_day(self) -> Section:
        """Returns the chart of the system's hours, and the days whose forecasts were furthest off."""
        hourly = self._system_hours()
        worst = [day.name for day in hourly.worst_days()]
        days = _sums_by(np.reshape(hourly.days, (-1, 24)), self.by_hour)
        lost = sum(loses_to_weekly_mean(day) for day in days.values())
        finding = f"The weekly mean did better on {lost or 'none'} of {counted(len(days), 'day')}."
        if worst:
            day = days[worst[0]]
            finding += (
                f" The worst day was {worst[0]}, with {day.forecast_trips:,.0f} {self.trips_word} forecast and"
                f" {day.trips:,.0f} counted."
            )
        notes = [
            f"The chart shows the whole system's {self._first_flow}. The worst days are shaded: those whose hours were"
            " furthest off in proportion, whether too high or too low.",
            f"The tables count {self.trips_word}, and their errors are of {self.whose_hours}.",
        ]
        if self.start_time != "00:00":
            notes.append(f"A day is the 24 hours from {self.start_time}, under the date that most of them have.")
        headers = ["Day", *BREAKDOWN_HEADERS]
        tables = [
            Table(headers, [[name, *breakdown_cells(days[name])] for name in worst], "The worst days"),
            Table(headers, [[name, *breakdown_cells(day)] for name, day in days.items()], "Every day", True),
        ]
        return Section("days", "By day", finding, notes, charts.prediction_chart(hourly, worst), tables)

    def by_hour_of_day(self) -> Section:
        """Returns the hours of the day at which the model loses to the weekly mean, or is steadily off."""
        hours = _sums_by(np.reshape([time.hour for time in self._times], (-1, 24)), self.by_hour)
        total = self.by_hour.sum()
        busy = {hour: sums for hour, sums in hours.items() if sums.trips >= _BUSY_HOUR * total.trips}
        lost = [hour for hour, sums in busy.items() if loses_to_weekly_mean(sums)]
        finding = (
            f"The weekly mean did better from {hours_of_day(lost)}."
            if lost
            else "At no busy hour of the day did the weekly mean do better."
        )
        hour = max(busy, key=lambda hour: float(abs(busy[hour].forecast_trips - busy[hour].trips)))
        if abs(busy[hour].forecast_trips / busy[hour].trips - 1) >= _NOTABLE_BIAS:
            off = miss(float(busy[hour].forecast_trips), float(busy[hour].trips))
            finding += f" Its total was furthest off from {hours_of_day([hour])}: {off}."
        notes = [f"The chart shows the average held-out day. A busy hour has at least {_BUSY_HOUR:.0%} of its trips."]
        rows = [[f"{hour:02}:00", *breakdown_cells(sums)] for hour, sums in hours.items()]
        table = Table(["Hour", *BREAKDOWN_HEADERS], rows, "Every hour", folded=True)
        totals = np.array([[sums.trips, sums.forecast_trips, sums.weekly_mean_trips] for sums in hours.values()])
        actual, predicted, weekly_mean = totals.T / len(self.origins)
        quantity = f"{self.trips_word} an hour"
        chart = charts.average_day_chart([row[0] for row in rows], actual, predicted, weekly_mean, quantity)
        return Section("hours", "By hour of the day", finding, notes, chart, [table])

    def _system_hours(self) -> HeldOut:
        replayed, charted = self.replayed, np.s_[:, :, 0, 0]
        arrays = replayed.actual, replayed.mean, replayed.dispersion, replayed.weekly_mean
        system = Comparison(*(array[charted].ravel() for array in arrays))
        deciles = system.deciles()
        return HeldOut(
            quantity=f"{self._first_flow} an hour",
            days=self._day_names,
            point_names=[f"{time:%a %Y-%m-%d %H:%M}" for time in self._times],
            actual=system.actual,
            predicted=system.mean,
            low=deciles[0],
            high=deciles[-1],
            weekly_mean=system.weekly_mean,
        )


def _overall_cells(sums: ErrorSums) -> dict[str, str]:
    trips, counts = float(sums.trips), float(sums.counts)
    loss, plain_loss = float(sums.pinball_loss), float(sums.weekly_mean_pinball_loss)
    return {
        "Error": percentage(loss, trips),
        "Weekly mean's error": percentage(plain_loss, trips),
        "Beside the weekly mean": difference(loss, plain_loss),
        "Average count in an hour": format_number(trips / counts) if counts else UNKNOWN,
        "Trips off in an average hour": format_number(float(sums.absolute_error) / counts) if counts else UNKNOWN,
        "Counts within the 80% interval": percentage(counts - float(sums.outside_80), counts),
        "Total over all days was": miss(float(sums.forecast_trips), trips),
    }


def _interval_finding(system: ErrorSums) -> str:
    held = float(1 - system.outside_80 / system.counts)
    finding = f"Its 80% interval held {held:.0%} of the whole system's hourly counts"
    if held < _NARROW_BELOW:
        return f"{finding}: allow for larger swings than it shows."
    return f"{finding}: it is wider than it need be." if held > _WIDE_ABOVE else f"{finding}, about as it should."
