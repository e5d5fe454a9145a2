"""Every route of a running server, timed on a small input, a large one, and ten times that."""

import time
from datetime import datetime, timedelta
from statistics import median
from urllib.parse import urlencode

import orjson

MARK = 12.5  # the temperature that is replaced in each request, so that no cache of answers can help
# Each size's demand model, hours asked for, hours observed or planned, and rows for the table model.
SIZES = {"small": ("town", 24, 1, 1), "large": ("large", 24, 1, 2000), "ten times": ("large", 240, 10, 20_000)}
WITHOUT_INPUT = ("/health/live", "/health/ready", "/v1/models", "/metrics", "/openapi.json", "/docs", "/")
MOST_REPEATS = 50


def coming_hours(server, name, hours=24):
    """A request for the hours after the model's last counts, with their weather."""
    answer = server.post(f"/v1/models/{name}/forecast", json={"stations": []}).raise_for_status().json()
    start = datetime.fromisoformat(answer["observed_until"])
    times = [(start + timedelta(hours=hour)).isoformat() for hour in range(hours)]
    weather = [{"time": time, "temperature_c": MARK, "wind_kmh": 11} for time in times]
    return {"start": times[0], "hours": hours, "weather": weather}


def station_ids(server, name):
    return [station["station_id"] for station in server.get(f"/v1/models/{name}").json()["stations"]]


def city_requests(server, name, hours=24, observed_hours=1):
    """The body for each action that concerns every station."""
    ids, window = station_ids(server, name), coming_hours(server, name, hours)
    times = server.get(f"/v1/models/{name}/counts", params={"hours": observed_hours}).json()["times"]
    stock = [{"station_id": id_, "bikes": number * 7 % 25, "capacity": 24} for number, id_ in enumerate(ids)]
    counts = [{"time": time, "station_id": id_, "departures": 2, "arrivals": 2} for time in times for id_ in ids]
    return {
        "forecast": window,
        "rebalance": window | {"stations": stock},
        "observations": {"counts": counts, "weather": [{"time": times[-1], "temperature_c": MARK}]},
    }


def _trips(ids, start, count):
    """Trips of a minute and a half from the hour at `start`, ten a second."""
    began = datetime.fromisoformat(start)
    times = [began + timedelta(seconds=number // 10) for number in range(count + 900)]
    trips = [
        {
            "trip_id": f"{count}-{number}",
            "start_time": times[number],
            "end_time": times[number + 900],
            "start_station_id": ids[number % len(ids)],
            "end_station_id": ids[(7 * number + 1) % len(ids)],
        }
        for number in range(count)
    ]
    return {"trips": trips, "trips_until": times[-1]}


def _requests(server, name, hours, observed_hours, rows):
    """Label, path and body. The writes come last, since they change what the next request must work out."""
    model, table, ids = f"/v1/models/{name}", "/v1/models/table", station_ids(server, name)
    station = ids[0]
    vans = [{"id": id_, "capacity": 20, "station_id": id_} for id_ in ids[::67]]
    city = city_requests(server, name, hours, observed_hours)
    one_station = city["forecast"] | {"stations": [station]}
    yield "forecast, system model", "/v1/models/small/forecast", coming_hours(server, "small", hours)
    yield "forecast, one station", f"{model}/forecast", one_station
    yield "forecast, all stations", f"{model}/forecast", city["forecast"]
    yield "rebalance", f"{model}/rebalance", city["rebalance"]
    yield "plan", f"{model}/plan", city["rebalance"] | {"vans": vans, "hours": observed_hours}
    yield "activations", f"{model}/activations", one_station
    yield "explain", f"{model}/explain", one_station
    yield "neurons", f"{model}/neurons?{urlencode({'station': station})}", None
    yield "counts", f"{model}/counts?hours={hours}", None
    yield "model", model, None
    described = server.get(table).json()
    row = {column: names[0] for column, names in described["categories"].items()}
    row |= {column: low for column, (low, _) in described["ranges"].items()}
    yield "predict", f"{table}/predict", {"rows": [row] * rows}
    for action in ("activations", "explain"):
        yield f"{action}, 1/20 of the rows", f"{table}/{action}", {"rows": [row] * (rows // 20 or 1)}
    yield "neurons, table", f"{table}/neurons", None
    yield "observations", f"{model}/observations", city["observations"]
    yield "forecast after observations", f"{model}/forecast", city["forecast"]
    yield "trips, 5 a row", f"{model}/observations", _trips(ids, city["forecast"]["start"], 5 * rows)


def _milliseconds(server, path, body, seconds):
    """The median, and in brackets the first call, which may have to read recent counts."""
    content, taken = body and orjson.dumps(body), []
    while len(taken) < 2 or (len(taken) <= MOST_REPEATS and sum(taken) < seconds):
        varied = content and content.replace(b":%.1f" % MARK, b":%.2f" % (MARK + len(taken) / 100))
        began = time.perf_counter()
        reply = server.request("POST" if body else "GET", path, content=varied)
        taken.append(time.perf_counter() - began)
        if not reply.is_success:
            raise SystemExit(f"{path} answered {reply.status_code}: {reply.text}")
    return f"{1000 * median(taken[1:]):.1f} ({1000 * taken[0]:.0f})"


def time_routes(server, seconds):
    """A table's lines. Each request is repeated for about `seconds`."""
    server.headers["Content-Type"] = "application/json"
    cells = {}
    for size in SIZES.values():
        for label, path, body in _requests(server, *size):
            cells.setdefault(label, []).append(_milliseconds(server, path, body, seconds))
    cells |= {path: [_milliseconds(server, path, None, seconds)] for path in WITHOUT_INPUT}
    rows = {"median ms (first call)": SIZES} | cells
    return "\n".join(f"{label:32}" + "".join(f"{cell:>18}" for cell in row) for label, row in rows.items())
