"""A watched page, and what tests read from it."""

import re
from datetime import datetime

import orjson
from playwright.sync_api import expect

NOON = datetime.fromisoformat("2025-06-02T12:00-04:00")
UNEVEN = {str(101 + number): 20 * (number % 2) for number in range(12)}
KEY = "clé-secrète"
HOSTILE_NAMES = {
    '"><img src=x onerror=alert(1)>': "<script>alert(1)</script><b>bold</b> &amp; </title></svg>",
    "a&b=c#d/../?e": "\N{RIGHT-TO-LEFT OVERRIDE}" + "W" * 400,
    "__proto__": "${alert(1)} 'single' \"double\" \\ 駅 🚲",
}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


class Visit:
    def __init__(self, page):
        self.page, self.faults, self._origin, self._expected = page, [], None, ()
        self.allowed_hosts = []
        page.set_default_timeout(60_000)
        page.on("console", self._logged)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("request", self._requested)

    def open(self, address, path="/"):
        self._origin = str(address).rstrip("/")
        self.page.goto(self._origin + path)
        return self.page

    def leave(self):
        """Returns the faults so far, and makes the page as it was at first."""
        faults = list(self.faults)
        self.page.evaluate("location.protocol === 'http:' && sessionStorage.clear()")
        self.page.goto("about:blank")
        self.page.unroute_all(behavior="ignoreErrors")
        self.faults, self.allowed_hosts, self._expected = [], [], ()
        return faults

    def open_at_noon(self, server, path):
        """Its advice is for NOON, so that it is the same whenever the test runs."""
        add_to_requests(self.page, "rebalance", start=NOON.isoformat())
        return self.open(server.base_url, path)

    def open_guarded(self, guarded, path):
        self.allowed_hosts.append(f"{guarded.tile_server}/tiles/")
        self.expect_failed_requests("401", "503")
        give_key(self.open_at_noon(guarded, path))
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
        if not request.url.startswith((f"{self._origin}/", "data:", *self.allowed_hosts)):
            self.faults.append(f"outside request: {request.url}")


def add_to_requests(page, route, **fields):
    def add(intercepted):
        intercepted.continue_(post_data=intercepted.request.post_data_json | fields)

    page.route(re.compile(rf"/{route}(\?|$)"), add)


def give_key(page, key=KEY):
    page.get_by_label("API key").fill(key)
    press(page, "Open the dashboard")


def column(page, number):
    """The texts in one column of the list that is open."""
    return page.locator(f"#advice tbody td:nth-child({number})").all_inner_texts()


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


def station_status(bikes, hours_old=0):
    """A GBFS document of NOON in which each station, by id, holds these bikes in 20 docks."""
    reported = int(NOON.timestamp() - 3600 * hours_old)
    working = {"is_installed": True, "is_renting": True, "is_returning": True, "last_reported": reported}
    rows = [
        {"station_id": station_id, "num_bikes_available": held, "num_docks_available": 20 - held, **working}
        for station_id, held in bikes.items()
    ]
    return {"last_updated": int(NOON.timestamp()), "ttl": 60, "data": {"stations": rows}}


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
