"""The live score's rules, on a synthetic town and on both databases."""

from contextlib import closing
from dataclasses import replace
from datetime import date

import pytest

from bikecast.clock import Clock
from bikecast.data.events import Event
from bikecast.live.observations import Observations
from bikecast.live.scores import recording
from bikecast.live.scores.archive import KEPT_DAYS, Archive
from bikecast.live.scores.days import Day
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.scoring import Comparison, ErrorSums
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training import backtest
from tests.demand import ask, at, count_rows, steady_weather, true_weather
from tests.live.scores.replaying import FIRST, LAST, Replay, midnight


def forecasts(scores):
    return [day["forecast"] for day in scores["by_day"]]


def test_a_kept_forecast_has_the_events_that_were_known_when_its_day_began(replay, model):
    replay.post(0)
    ordinary = replay.ask(midnight(1))
    fair = Event("fair", "fair", (midnight(1) + 10) * 3600, (midnight(1) + 14) * 3600, None, 200)
    replay.observations.put_event(model, fair)
    replay.post(1)
    replay.observations.put_event(model, replace(fair, id="hindsight"))
    assert forecasts(replay.scores())[1] == pytest.approx(ordinary + 2 * 200, rel=0.01)


def test_a_replayed_week_scores_as_its_backtest_does(replay, model, data):
    for day in range(7):
        weather = true_weather(data, midnight(day))
        replay.ask(midnight(day), weather=weather)
        replay.post(day, weather=weather)
    scores = replay.scores()

    tested = backtest.replay(model, data, range(FIRST, LAST, 24))
    errors = ErrorSums.of(Comparison(tested.actual, tested.mean, tested.dispersion, tested.weekly_mean))
    expected = [
        (scores["overall"], errors[:, :, 1:]),
        (scores["system"], errors[:, :, 0]),
        (scores["by_day"][6], errors[6, :, 1:]),
        (scores["by_station"][4], errors[:, :, 5]),
    ]
    for figures, own_errors in expected:
        ratios = own_errors.sum().figures() | own_errors.sum().calibration()
        del ratios["outside_80"]
        assert {name: figures[name] for name in ratios} == pytest.approx(ratios, rel=0.02, abs=0.007)
    assert scores["overall"]["counted"] == data.history.between(FIRST, LAST).counts.sum()
    assert scores["overall"]["wql"] < scores["overall"]["weekly_mean_wql"]
    assert (scores["first_day"], scores["last_day"]) == ("2025-06-02", "2025-06-08")
    assert [(day["hours"], day["weather"]) for day in scores["by_day"]] == [(24, {"given": 24})] * 7
    assert [day["date"] for day in replay.scores(2, date(2025, 6, 4))["by_day"]] == ["2025-06-03", "2025-06-04"]


def test_days_posted_at_once_are_forecast_without_their_counts_weather_or_stations(replay, data, tmp_path):
    asked = []
    with closing(Observations(f"sqlite:///{tmp_path / 'daily.sqlite'}")) as observations:
        daily = Replay(observations, replay.model, data)
        for day in range(3):
            asked.append(daily.ask(midnight(day)))
            daily.post(day, weather=true_weather(data, midnight(day)))

    replay.post(0, days=3, weather=true_weather(data, FIRST, 72))
    replay.tell(counts=[{"time": at(midnight(2) + hour), "station_id": "new", "departures": 9} for hour in range(24)])
    replay.ask(midnight(1), weather=true_weather(data, midnight(1)))  # with hindsight
    scores = replay.scores()
    assert forecasts(scores) == pytest.approx(asked, abs=0.1)
    assert [day["weather"] for day in scores["by_day"]] == [{"typical": 24}] * 3
    assert len(scores["by_station"]) == 12


def test_late_and_corrected_counts_change_the_score_and_not_the_forecast(replay, data):
    replay.tell(counts=count_rows(data, FIRST, FIRST + 20))
    replay.post(1)
    before, kept = replay.scores(), Archive(replay.observations, replay.model).read(date(2025, 6, 3))
    replay.tell(counts=[row | {"departures": row["departures"] + 1} for row in count_rows(data, FIRST, FIRST + 24)])
    after = replay.scores()

    assert [day["hours"] for scores in (before, after) for day in scores["by_day"]] == [20, 24, 24, 24]
    assert after["by_day"][0]["counted"] == data.history.between(FIRST, FIRST + 24).counts.sum() + 24 * 12
    assert after["by_day"][1] == before["by_day"][1]
    Archive(replay.observations, replay.model).add(replace(kept, mean=2 * kept.mean))  # a slower replica
    assert replay.scores() == after


def test_a_version_never_forecasts_days_that_it_was_trained_on(replay):
    replay.post(-2, days=3)
    assert [day["date"] for day in replay.scores()["by_day"]] == ["2025-06-02"]


def test_no_what_if_becomes_the_record(replay, data):
    weather = true_weather(data, FIRST)
    warmer = [row | {"temperature_c": row["temperature_c"] + 5} for row in weather]
    closure = {"from": at(FIRST + 6), "until": at(FIRST + 12)}
    replay.ask(FIRST, weather=steady_weather(FIRST, wind_kmh=55))
    replay.ask(FIRST, weather=[row | {"precipitation_mm": 4} for row in weather])
    replay.ask(FIRST, weather=[row | {"temperature_c": -5} for row in weather])
    replay.ask(FIRST, weather=warmer, closures=[closure])
    replay.ask(FIRST - 6, hours=30, weather=warmer)  # an older weather forecast
    in_earnest = replay.ask(FIRST, weather=weather)
    replay.ask(FIRST, weather=warmer)
    replay.ask(FIRST + 6, weather=warmer)  # after the day began
    replay.post(0)
    assert forecasts(replay.scores()) == pytest.approx([in_earnest], abs=0.1)


def test_hours_empty_and_full_come_from_the_shares(replay):
    replay.post(0, days=2)
    assert replay.scores()["overall"]["empty_hours"] is None
    shares = [
        (8, "101", {"renting_share": 0.25}),
        (9, "101", {"renting_share": 0}),
        (9, "102", {"renting_share": 0.9, "returning_share": 0.5}),
        (3, "103", {"renting_share": 0, "returning_share": 0}),  # closed
    ]
    replay.tell(counts=[{"time": at(FIRST + hour), "station_id": name, **share} for hour, name, share in shares])
    scores = replay.scores()
    parts = [scores["overall"], *scores["by_day"], *scores["by_station"][:3]]
    assert [(part["empty_hours"], part["full_hours"]) for part in parts] == [
        *[(1.85, 0.5), (1.85, 0.5), (None, None)],
        *[(1.75, 0), (0.1, 0.5), (0, 0)],
    ]


def test_doubted_hours_are_listed_and_left_out_until_they_are_corrected(replay, data):
    lagging = [midnight(1) + 16, midnight(1) + 17]
    replay.post(0, days=7)
    clean = replay.scores(days=10)
    replay.tell(counts=[row | {"departures": 0, "arrivals": 0} for row in count_rows(data, lagging[0], lagging[1] + 1)])
    scores = replay.scores(days=10)

    assert scores["doubted_hours"] == [{"time": at(hour), "reason": "too_few"} for hour in lagging]
    assert scores["by_day"][1]["hours"] == 22
    # Had they been scored, their forecast would have stayed in the sum.
    assert scores["by_day"][1]["forecast"] < 0.9 * clean["by_day"][1]["forecast"]
    replay.post(1)
    assert replay.scores(days=10) == clean


def test_one_mistyped_count_does_not_blind_the_score(replay):
    replay.post(0)
    clean = replay.scores()["overall"]
    replay.tell(counts=[{"time": at(FIRST + 8), "station_id": "101", "departures": 999_999}])
    assert replay.scores()["overall"]["wql"] == pytest.approx(clean["wql"], rel=0.05)


def test_only_the_latest_days_are_kept_and_a_dropped_one_is_not_made_again(replay):
    replay.post(0)
    replay.scores()
    archive = Archive(replay.observations, replay.model)
    kept, later = (
        archive.read(date(2025, 6, 2)),
        Day(replay.model.system.clock, date(2025, 12, 1)).last_days(KEPT_DAYS),
    )
    for day in later:
        archive.add(replace(kept, day=day.date))
    assert archive.days() == [day.date for day in later]
    assert (
        recording.unrecorded(replay.observations, replay.forecaster, recording.days_to_record(replay.forecaster)) == []
    )


def test_a_whole_systems_model_is_scored_over_a_change_of_the_clocks(trained_store, tmp_path):
    model = load(Store(trained_store).read("city"))
    day = Day(model.system.clock, date(2025, 11, 2))
    with closing(Observations(f"sqlite:///{tmp_path / 'observations.sqlite'}")) as observations:
        replay = Replay(observations, model, None)
        assert (replay.scores()["last_day"], replay.scores()["overall"]["wql"]) == (None, None)
        assert not list(tmp_path.iterdir())
        means = ask(Forecaster(model), day.first, hours=25).system_mean[:, 0].tolist()
        replay.tell(
            counts=[{"time": at(hour), "departures": round(mean)} for hour, mean in enumerate(means, day.first)]
        )
        scores = replay.scores()
        replay.tell(
            counts=[{"time": at(hour), "departures": round(mean)} for hour, mean in enumerate(means[:24], day.end)]
        )
        two_days = replay.scores()
    assert two_days["overall"]["weekly_mean_wql"] == two_days["by_day"][1]["weekly_mean_wql"] > 0
    assert (scores["by_day"][0]["hours"], scores["by_station"]) == (25, [])
    assert scores["overall"]["bias"] == pytest.approx(0, abs=0.01)
    assert scores["overall"]["coverage_80"] == scores["system"]["coverage_80"] == 1
    assert (scores["overall"]["weekly_mean_wql"], scores["overall"]["gain"]) == (None, None)  # no counts for months


@pytest.mark.parametrize(
    ("zone", "day", "begins", "hours"),
    [
        ("America/Santiago", "2025-09-07", "01:00:00-03:00", 23),
        ("America/Havana", "2025-11-02", "00:00:00-04:00", 25),
        ("Asia/Kolkata", "2025-06-02", "00:00:00+05:30", 24),
    ],
)
def test_a_day_runs_from_local_midnight(zone, day, begins, hours):
    found = Day(Clock(zone), date.fromisoformat(day))
    assert (found.clock.iso(found.first), found.end - found.first) == (f"{day}T{begins}", hours)
    assert Day.of(found.clock, found.first) == Day.of(found.clock, found.end - 1) == found
