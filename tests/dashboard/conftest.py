import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from bikecast.cli.demo_operator import Operator
from bikecast.data.simulation import SYSTEM, simulate
from bikecast.store.store import STARTERS
from tests.dashboard.browsing import HOSTILE_NAMES, KEY, Visit
from tests.servers import fake_server, serving

expect.set_options(timeout=60_000)

# Far from the town's own zone, so that a time shown on the browser's clock would be wrong.
DESKTOP = {"viewport": {"width": 1366, "height": 768}, "timezone_id": "Asia/Kolkata"}
AUTHORIZED = {"Authorization": f"Bearer {KEY}".encode()}
ONE_PIXEL = b"GIF89a\1\0\1\0\x80\0\0\xee\xee\xee\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"


@pytest.fixture(scope="module")
def browser():
    """For one module only: Playwright keeps an event loop running, which would break other tests' `asyncio.run`."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])


@pytest.fixture
def new_visit(browser):
    """Opens a page on a device of its own, as a test needs that sets the clock or is on a phone."""
    visits = []

    def open_page(**device):
        visits.append(Visit(browser.new_context(**DESKTOP | device).new_page()))
        return visits[-1]

    yield open_page
    for visit in visits:
        visit.page.context.close()
    assert [fault for visit in visits for fault in visit.faults] == []


@pytest.fixture(scope="module")
def desktop(browser):
    """A window that tests share, since opening one costs more than most tests do."""
    with browser.new_context(**DESKTOP) as context:
        yield Visit(context.new_page())


@pytest.fixture
def visit(desktop):
    """A blank page that fails its test if it logs an error or asks anything of another host."""
    yield desktop
    assert desktop.leave() == []


@pytest.fixture(scope="session")
def server(trained_store, tmp_path_factory):
    """The models town, city and starter-book, with no feed. The town's last two days have been reported."""
    store = shutil.copytree(trained_store, tmp_path_factory.mktemp("dashboard") / "store")
    shutil.copytree(STARTERS / "starter-book", store / "starter-book")
    with serving(store) as running:
        operator = Operator(simulate(stations=12, days=3).data, SYSTEM.clock.current_hour() - 48, seed=0)
        operator.report(f"{running.base_url}/v1/models/town/observations", time.time())
        yield running


@pytest.fixture(scope="session")
def guarded(trained_store):
    """A server with an API key, a dead feed and a tile server. Its town has 500 more stations, and hostile names."""
    names = {f"n{number}": f"New {number}" for number in range(500)} | HOSTILE_NAMES
    rows = [
        {"station_id": station_id, "name": name, "latitude": 40 + at // 25 / 300, "longitude": -76 + at % 25 / 300}
        for at, (station_id, name) in enumerate(names.items())
    ]
    tiles_asked = []
    with fake_server(lambda path: (200, ONE_PIXEL) if path.startswith("/tiles") else (500, {}), tiles_asked) as other:
        settings = {
            "BIKECAST_API_KEY": KEY,
            "BIKECAST_GBFS_FEEDS": f"town={other}",
            "BIKECAST_MAP_TILES": other + "/tiles/{z}/{x}/{y}.png?key=tile-key",
            "BIKECAST_MAP_ATTRIBUTION": "© <b>Town</b> surveyors",
        }
        with serving(trained_store, settings) as running:
            running.tile_server, running.tiles_asked = other, tiles_asked
            running.post("/v1/models/town/observations", json={"stations": rows}, headers=AUTHORIZED).raise_for_status()
            yield running
