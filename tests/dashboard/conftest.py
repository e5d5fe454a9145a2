import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from bikecast.cli.demo_operator import Operator
from bikecast.data.simulation import SYSTEM, simulate
from bikecast.store.store import STARTERS
from tests.dashboard.browsing import Visit
from tests.servers import serving

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """For one module only: Playwright keeps an event loop running, which would break other tests' `asyncio.run`."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """A page that fails its test if it logs an error or asks anything of another host."""
    # Far from the town's own zone, so that a time shown on the browser's clock would be wrong.
    with browser.new_context(viewport={"width": 1366, "height": 768}, timezone_id="Asia/Kolkata") as context:
        visit = Visit(context.new_page())
        yield visit
        assert visit.faults == []


@pytest.fixture(scope="module")
def server(trained_store, tmp_path_factory):
    """The models town, city and starter-book, with no feed. The town's last two days have been reported."""
    store = shutil.copytree(trained_store, tmp_path_factory.mktemp("dashboard") / "store")
    shutil.copytree(STARTERS / "starter-book", store / "starter-book")
    with serving(store) as running:
        operator = Operator(simulate(stations=12, days=3).data, SYSTEM.clock.current_hour() - 48, seed=0)
        operator.report(f"{running.base_url}/v1/models/town/observations", time.time())
        yield running
