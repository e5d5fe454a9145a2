import numpy as np
import pandas as pd
import pytest

from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.inspection import demand, table
from bikecast.model.inspection.requests import DemandEffectsRequest, TableActivationsRequest
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.report.neurons import demand_neurons
from tests.tables import repairs, train_on


def lines(section):
    return {line["name"]: line for line in section.chart["data"]}


def test_a_demand_report_gives_each_group_the_part_that_silencing_it_shows(city, trained_store):
    model, history = load(Store(trained_store).read("city")), city.data.history
    section = demand_neurons(model, city.data)
    whole, leader, *_ = section.chart["data"]
    assert sum(whole["y"]) == pytest.approx(np.nansum(history.counts[-168:, :, 0]), rel=0.25)

    times = [city.data.system.clock.iso(hour) for hour in range(history.end_hour - 168, history.end_hour)]
    recorded = pd.DataFrame(history.weather[-168:], times, WEATHER_COLUMNS, float)
    weather = [{"time": time} | row.dropna().to_dict() for time, row in recorded.iterrows()]
    measured = demand.effects(Forecaster(model), DemandEffectsRequest(start=times[0], hours=168, weather=weather))
    (group,) = (group for group in measured["groups"] if leader["name"].split()[1] == str(group["neurons"][0]))
    # As shares, since the forecast is also corrected by recent counts, and after the weather before the week has faded.
    shares = group["effects"]["departures"] / measured["predicted"]["departures"]
    assert np.divide(leader["y"], whole["y"])[48:] == pytest.approx(shares[48:], rel=0.005, abs=0.002)
    assert f"Responds to: {group['label']}." in section.tables[0].rows[1][0]


def test_a_trained_model_s_report_has_the_section(trained_store):
    assert "What the main neurons do" in (trained_store / "town/1/report.html").read_text("utf-8")


def test_a_recipe_s_report_dissects_its_worst_rows_in_colours_that_are_all_different(tmp_path):
    trained, model = train_on(tmp_path, training={"epochs": 5})
    (section,) = (section for section in trained.findings.sections if section.id == "neurons")
    test_rows = repairs().tail(60)
    request = TableActivationsRequest(rows=test_rows.to_dict("records"), actual=test_rows.repairs.tolist())
    seen = table.activations(model, request)
    assert lines(section)["predicted"]["y"] == pytest.approx(seen["predictions"], rel=1e-3)
    assert lines(section)["neuron 2"]["y"] == pytest.approx(seen["layers"][-1]["values"][:, 2], rel=1e-3)
    assert len({line["line"]["color"] for line in section.chart["data"]}) == 2 + 6
    culprit = seen["ranking"][0]
    (row,) = (row for row in section.tables[0].rows if row[0].startswith(f"neuron {culprit['neuron']}."))
    assert culprit["label"] in row[0]
    assert row[2:] == [f"{culprit['correlation']:.2f}", f"{culprit['blame']:.0%}", f"{culprit['best_scale']:.2f}"]
