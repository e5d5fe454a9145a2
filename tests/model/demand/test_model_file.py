"""model.pt alone, by the manual's code in a process without bikecast, gives what the service gives."""

import io
import subprocess
import sys
from dataclasses import astuple
from zipfile import ZipFile

import numpy as np
import pytest
import torch

from bikecast.data.events import Event
from bikecast.data.simulation import SYSTEM
from bikecast.data.weather import WEATHER_COLUMNS
from bikecast.model.demand.forecaster import Forecaster
from bikecast.model.demand.inputs.neighbours import station_positions
from bikecast.model.demand.settings import DemandSettings, default_settings
from bikecast.store.loading import load
from bikecast.store.store import Store
from bikecast.training.backtest import ObservedHistory
from bikecast.training.demand.pretrained import shipped
from bikecast.training.demand.youth import settings_for
from tests.conftest import END
from tests.demand import ask, editable, true_weather
from tests.test_docs import blocks

RUN = """
import sys
folder, first, inputs = sys.argv[1], int(sys.argv[2]), sys.argv[3]
{manual}
torch.save(forecast(first, *torch.load(inputs)), inputs)
assert "bikecast" not in sys.modules
"""


@pytest.mark.parametrize("name", ["town", "city"])
def test_torch_alone_returns_the_services_means(name, trained_store, tmp_path, request):
    model, now = load(Store(trained_store).read(name)), END + 7 * 24 + 15
    # Three more weeks that repeat the last ones, with two hours lost just before the forecast.
    data = editable(request.getfixturevalue(name).data)
    history = data.history.exactly(END - 70 * 24, END + 21 * 24)
    history.counts[-21 * 24 :], history.weather[-21 * 24 :] = (
        data.history.counts[-21 * 24 :],
        data.history.weather[-21 * 24 :],
    )
    history.between(now - 2, now).counts[:] = 0
    rows = true_weather(history, now)
    served = ask(Forecaster(model, ObservedHistory(history)), now, weather=rows)
    assert len(served.doubted_hours) == 2

    def weather(first, end):
        values = history.between(first - 48, end).weather[:, list(map(WEATHER_COLUMNS.index, model.weather_columns))]
        return torch.tensor(np.pad(values, ((0, 8), (0, 0)), constant_values=np.nan))

    counts = torch.tensor(history.between(now - 1368, now).counts)
    torch.save((weather(now, now + 24), weather(now - 1368, now), counts), inputs := tmp_path / "inputs.pt")
    code = RUN.format(manual=blocks("model-file.md", "python")[0])
    arguments = Store(trained_store).folder(name, "1"), str(SYSTEM.clock.start(now)), inputs
    subprocess.run([sys.executable, "-W", "ignore", "-c", code, *arguments], check=True)
    np.testing.assert_allclose(torch.load(inputs).numpy(), served.series[0], rtol=1e-4)


def test_the_file_alone_applies_events(trained_store):
    model = load(Store(trained_store).read("town"))
    events = (
        Event("a", "closure", END * 3600, (END + 9) * 3600, ("101",)),
        Event("b", "match", (END + 8) * 3600, (END + 12) * 3600, None, 90.0),
    )
    history = model.metadata.recent.exactly(END - 1368, END)
    served = ask(Forecaster(model, ObservedHistory(history, events)), END)

    weather = model.weather_tensor(model.metadata.recent.exactly(END - 1368 - 48, END + 32).weather)
    past = (
        model.hours(END - 1368, 1368),
        weather[:-24],
        torch.from_numpy(history.counts),
        torch.from_numpy(history.shares),
    )
    spans = [("closure", END * 3600, (END + 9) * 3600, torch.tensor([0]), None), ("match", *astuple(events[1])[2:6])]
    added = model.network.add_stations(station_positions(model.stations), torch.zeros(0, dtype=torch.int64), spans)
    mean, dispersion = model.network(model.hours(END, 24), weather[-80:], past, added, spans)
    assert mean.numpy() == pytest.approx(served.series[0], rel=1e-3)
    assert dispersion.numpy() == pytest.approx(served.series[1], rel=1e-3)


def test_the_file_names_no_folder(trained_store):
    with ZipFile(io.BytesIO(Store(trained_store).read("town").files["model.pt"])) as archive:
        assert not [name for name in archive.namelist() if b"/app/bikecast/" in archive.read(name)]


def test_the_manifest_lists_the_settings(trained_store):
    listed = Store(trained_store).read("town").manifest["settings"]
    assert DemandSettings.model_validate(listed) == settings_for(default_settings(), 70 * 24, shipped().about)
