"""A watched page, and what tests read from it."""

import time

import orjson
from playwright.sync_api import expect


class Visit:
    def __init__(self, page):
        self.page, self.faults, self._origin, self._expected = page, [], None, ()
        page.set_default_timeout(30_000)
        page.on("console", self._logged)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("request", self._requested)

    def open(self, address, path="/"):
        self._origin = str(address).rstrip("/")
        self.page.goto(self._origin + path)
        return self.page

    def expect_failed_requests(self, *causes):
        """Chromium itself logs each failed request, with its status or network error."""
        self._expected = causes

    def _logged(self, message):
        text = message.text
        is_expected = text.startswith("Failed to load resource") and any(cause in text for cause in self._expected)
        if message.type in ("error", "warning") and not is_expected:
            self.faults.append(text)

    def _requested(self, request):
        if not request.url.startswith((f"{self._origin}/", "data:")):
            self.faults.append(f"outside request: {request.url}")


def in_state(page, panel, state):
    expect(page.locator(f"#{panel}")).to_have_attribute("data-state", state)


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def answer_to(page, route, action):
    """The JSON of the next answer that the page gets from a route."""
    # Not its response, which also comes for a request that the page then abandons for a newer one.
    with page.expect_request_finished(lambda request: f"/{route}?" in request.url) as request:
        action()
    return request.value.response().json()


def shown_number(locator):
    return float(locator.inner_text().replace(",", ""))


def station_status(bikes, age_seconds=0):
    """A GBFS document in which each station, by id, holds these bikes in 20 docks."""
    working = {"is_installed": True, "is_renting": True, "is_returning": True}
    rows = [
        {"station_id": station_id, "num_bikes_available": held, "num_docks_available": 20 - held, **working}
        for station_id, held in bikes.items()
    ]
    return {"last_updated": int(time.time()) - age_seconds, "ttl": 60, "data": {"stations": rows}}


def choose_stock(page, *contents):
    """Each content is a document or a file's bytes."""
    files = [
        {"name": f"stock{number}.json", "mimeType": "application/json"}
        | {"buffer": content if isinstance(content, bytes) else orjson.dumps(content)}
        for number, content in enumerate(contents)
    ]
    with page.expect_file_chooser() as chooser:
        press(page, "Choose stock file…")
    chooser.value.set_files(files)
