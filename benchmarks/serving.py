"""The server: start-up, every route, dispatch's cycle, mixed load, a soak and two workers.

Needs wrk, taskset and two cores.

python -m benchmarks.serving [--quick] [--mlserver PATH] [--beside CHECKOUT] [--store DIR] [--soak-minutes N] [PART...]
"""

import http.client
import itertools
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import psutil

from benchmarks.cycle import EIGHT_WEEKS, HOURS_TO_COME, THIS_CHECKOUT, Dispatcher, compare_cycles, train_models
from benchmarks.measuring import PEER_FOLDER, parser_for
from benchmarks.routes import city_requests, coming_hours, time_routes
from bikecast.store.store import STARTERS
from tests.servers import eventually, free_port, serving

SERVER_CORE, CLIENT_CORE = ("taskset", "-c", "0"), ("taskset", "-c", "1")
PROBES_A_SECOND = 100
SOAK_READINGS = 15
# Each request gets other numbers in place of the first marks, so no cache of answers can help.
WRK_SCRIPT = """
function init(args) body, sent = io.open(args[1]):read("*a"), 0 end
function request()
  sent = sent + 1
  local varied = body:gsub("12%.5", string.format("%.4f", sent % 2003 / 100), 24)
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, varied)
end
"""


def make_store(folder, stations, checkout):
    """Three synthetic models that `checkout` has trained, and a table model."""
    train_models(folder, stations, checkout)
    shutil.copytree(STARTERS / "starter-book", folder / "table", dirs_exist_ok=True)
    return folder


def heavy_requests(server):
    return {f"/v1/models/large/{action}": body for action, body in city_requests(server, "large").items()}


@contextmanager
def load(server, requests, seconds, connections=1, prefix=CLIENT_CORE):
    """Sends each request without pause. The dictionary gets their rates a second once the time is over."""
    rates = {}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        (script := Path(folder, "vary.lua")).write_text(WRK_SCRIPT)
        runs = {}
        for number, (path, body) in enumerate(requests.items()):
            server.post(path, json=body).raise_for_status()
            Path(folder, str(number)).write_text(json.dumps(body))
        for number, path in enumerate(requests):
            options = "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "60s", "-s", script
            command = [*prefix, "wrk", *options, str(server.base_url.join(path)), "--", Path(folder, str(number))]
            runs[path] = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        yield rates
        for path, run in runs.items():
            report = run.communicate()[0]
            if run.returncode or "Non-2xx" in report or "Socket errors" in report:
                raise SystemExit(f"errors under load on {path}:\n{report}")
            rates[path.removeprefix("/v1/models/")] = float(re.search(r"Requests/sec:\s+([\d.]+)", report)[1])


def latencies_ms(server, path, body, seconds):
    """At a fixed rate. A request that had to wait for the one before it counts from when it was due."""
    connection, content = http.client.HTTPConnection("127.0.0.1", server.port), body and json.dumps(body).encode()
    taken, start = [], time.perf_counter()
    for due in start + np.arange(0, seconds, 1 / PROBES_A_SECOND):
        if (early := due - time.perf_counter()) > 0:
            time.sleep(early)
        began = time.perf_counter() if early > 0 else due
        connection.request("POST" if body else "GET", path, content)
        reply = connection.getresponse()
        if reply.read() and reply.status != 200:
            raise SystemExit(f"{path} answered {reply.status}")
        taken.append(1000 * (time.perf_counter() - began))
    connection.close()
    return {f"p{level}": round(float(np.percentile(taken, level)), 2) for level in (50, 99)}


def resident_mb(process):
    return round(psutil.Process(process.pid).memory_info().rss / 1e6)


def routes(store, seconds):
    with serving(store) as server:
        return time_routes(server, seconds / 20)


def mixed(store, seconds):
    """With a second core, threads wait for the interpreter and not for the processor, so both cases are timed."""
    cases = {"one core": SERVER_CORE, "two cores": ()}
    return {f"{case}: {key}": value for case in cases for key, value in _mixed(store, seconds, cases[case]).items()}


def _mixed(store, seconds, prefix):
    with serving(store, prefix=prefix) as server:
        probe = "/v1/models/small/forecast", coming_hours(server, "small"), seconds
        heavy, cores = heavy_requests(server), os.sched_getaffinity(0)
        os.sched_setaffinity(0, {1})
        alone = latencies_ms(server, *probe)
        with load(server, heavy, seconds + 3) as rates:
            loaded, health = latencies_ms(server, *probe), latencies_ms(server, "/health/ready", None, 2)
        os.sched_setaffinity(0, cores)
    ratio = round(loaded["p99"] / alone["p99"], 1)
    return {"alone_ms": alone, "loaded_ms": loaded, "p99_ratio": ratio, "health_ms": health, "heavy_per_s": rates}


def soak(store, seconds):
    """Resident memory while hour after hour is posted and forecast, on top of eight weeks, beside other requests."""
    with serving(store, prefix=SERVER_CORE) as server:
        others = {
            "/v1/models/large/rebalance": city_requests(server, "large")["rebalance"],
            "/v1/models/small/forecast": coming_hours(server, "small"),
        }
        dispatcher = Dispatcher(server)
        dispatcher.catch_up(server, EIGHT_WEEKS)
        hours = itertools.cycle(range(EIGHT_WEEKS, HOURS_TO_COME))
        sizes, cycles = [], 0
        with load(server, others, seconds) as rates:
            began = time.monotonic()
            for reading in range(1, SOAK_READINGS + 1):
                while time.monotonic() < began + seconds * reading / SOAK_READINGS:
                    dispatcher.cycle(server, next(hours))
                    cycles += 1
                sizes.append(resident_mb(server.process))
    return {f"resident_mb_every_{seconds / SOAK_READINGS:.3g}_s": sizes, "hours_posted": cycles, "per_s": rates}


def workers(store, seconds):
    """wrk shares the two cores with the workers, so it sends requests that cost it little beside their answers."""
    figures = {}
    for count in (1, 2):
        with serving(store, options=["--workers", str(count)]) as server:
            eventually(lambda count=count: server.log().count("startup complete") == count, 60)
            request = {"/v1/models/large/forecast": coming_hours(server, "large")}
            parent = psutil.Process(server.process.pid)
            before = {process: sum(process.cpu_times()[:2]) for process in (parent, *parent.children())}
            with load(server, request, seconds, connections=16, prefix=()) as rates:
                pass
            used = sorted(round((sum(p.cpu_times()[:2]) - start) / seconds, 2) for p, start in before.items())
        figures[f"--workers {count}"] = {"per_s": rates["large/forecast"], "cores": used[-count:]}
    return figures


def start_up(mlserver, repeats):
    """With the starters, from the command to a ready answer; memory is read after one forecast."""
    with tempfile.TemporaryDirectory() as folder:
        starts = {"bikecast": lambda: _start_bikecast(folder)}
        if mlserver:
            starts["mlserver"] = lambda: _start_mlserver(mlserver, Path(folder))
        runs = [{name: start() for name, start in starts.items()} for _ in range(repeats)]
    figures = {name: {key: median(run[name][key] for run in runs) for key in runs[0][name]} for name in starts}
    if mlserver:
        figures["ratio"] = {key: round(own / figures["mlserver"][key], 2) for key, own in figures["bikecast"].items()}
    return figures


def _start_bikecast(empty_store):
    began = time.perf_counter()
    with serving(empty_store, prefix=SERVER_CORE) as server:
        server.get("/health/ready").raise_for_status()
        seconds = time.perf_counter() - began
        server.post("/v1/models/starter-washington/forecast", json={}).raise_for_status()
        return {"ready_s": round(seconds, 2), "resident_mb": resident_mb(server.process)}


def _start_mlserver(program, folder):
    port = free_port()
    settings = {"host": "127.0.0.1", "http_port": port, "grpc_port": 0, "metrics_endpoint": None, "parallel_workers": 0}
    (folder / "settings.json").write_text(json.dumps(settings | {"debug": False}))
    (folder / "model-settings.json").write_text(json.dumps({"name": "peer", "implementation": "mlserver_peer.Peer"}))
    env, began = os.environ | {"PYTHONPATH": str(PEER_FOLDER), "PYTHONDONTWRITEBYTECODE": "1"}, time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        subprocess.Popen([*SERVER_CORE, program, "start", folder], env=env, cwd=folder, **quiet) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):

        def ready():
            with suppress(httpx.TransportError):
                return client.get("/v2/models/peer/ready").is_success

        try:
            eventually(ready, 60)
            seconds = time.perf_counter() - began
            hour = {"time": "2013-01-01", "temperature_c": 9, "humidity_pct": 60, "wind_kmh": 9, "condition": "clear"}
            client.post("/forecast", json={"weather": [hour] * 24}).raise_for_status()
            return {"ready_s": round(seconds, 2), "resident_mb": resident_mb(process)}
        finally:
            process.terminate()


def _lines(figures):
    return "\n".join(f"{name:30}{json.dumps(value)}" for name, value in figures.items())


def main():
    parser = parser_for(__doc__)
    parser.add_argument("parts", nargs="*", help="start_up, routes, cycle, mixed, soak or workers; default: all")
    parser.add_argument("--mlserver", type=os.path.abspath, help="the peer's program, for start_up")
    parser.add_argument("--beside", type=Path, help="another checkout: it writes the store, and runs the cycle too")
    parser.add_argument("--store", type=Path, help="keeps the models between runs")
    parser.add_argument("--soak-minutes", type=float, default=1)
    arguments = parser.parse_args()
    stations, seconds, repeats, cycles = (100, 1, 1, 3) if arguments.quick else (2000, 10, 5, 24)
    soak_seconds = 3 if arguments.quick else round(60 * arguments.soak_minutes)
    beside = arguments.beside and arguments.beside.resolve()
    with tempfile.TemporaryDirectory() as folder:
        store = cache(lambda: make_store(arguments.store or Path(folder), stations, beside or THIS_CHECKOUT))
        parts = {
            "start_up": lambda: start_up(arguments.mlserver, repeats),
            "routes": lambda: routes(store(), seconds),
            "cycle": lambda: compare_cycles(store(), cycles, beside, SERVER_CORE),
            "mixed": lambda: mixed(store(), seconds),
            "soak": lambda: soak(store(), soak_seconds),
            "workers": lambda: workers(store(), seconds),
        }
        if unknown := set(arguments.parts) - set(parts):
            parser.error(f"no such part: {', '.join(unknown)}")
        for part in arguments.parts or parts:
            figures = parts[part]()
            print(f"== {part}", figures if isinstance(figures, str) else _lines(figures), sep="\n", flush=True)


if __name__ == "__main__":
    main()
