"""Start-up, memory, every route, latency under mixed load, a soak, and two workers. Needs wrk, taskset and two cores.

python -m benchmarks.serving [--quick] [--mlserver PATH] [--store DIR] [PART...]
"""

import http.client
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import psutil

from benchmarks.measuring import PEER_FOLDER, parser_for
from benchmarks.routes import city_requests, coming_hours, time_routes
from bikecast.data.simulation import simulate
from bikecast.store.store import STARTERS, Store
from bikecast.training.demand.train import train
from tests.servers import eventually, free_port, serving

SERVER_CORE, CLIENT_CORE = ("taskset", "-c", "0"), ("taskset", "-c", "1")
PROBES_A_SECOND = 100
# Each request gets other numbers in place of the first marks, so no cache of answers can help.
WRK_SCRIPT = """
function init(args) body, sent = io.open(args[1]):read("*a"), 0 end
function request()
  sent = sent + 1
  local varied = body:gsub("12%.5", string.format("%.4f", sent % 2003 / 100), 24)
  return wrk.format("POST", nil, {["Content-Type"] = "application/json"}, varied)
end
"""


def make_store(folder, stations):
    """Three synthetic models and a table model. A short training changes their accuracy, not their speed."""
    store = Store(folder)
    for name, size in {"small": 0, "town": 30, "large": stations}.items():
        if store.current(name) is None:
            train(simulate(size, 56).data, name, store, effort=0.05)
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
    with serving(store, prefix=SERVER_CORE) as server:
        requests, sizes = heavy_requests(server) | {"/v1/models/small/forecast": coming_hours(server, "small")}, []
        with load(server, requests, 6 * seconds, connections=2) as rates:
            for _ in range(6):
                time.sleep(seconds)
                sizes.append(resident_mb(server.process))
    return {f"resident_mb_every_{seconds}_s": sizes, "per_s": rates}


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
    under_load = {"routes": routes, "mixed": mixed, "soak": soak, "workers": workers}
    parser = parser_for(__doc__)
    parser.add_argument("parts", nargs="*", default=["start_up", *under_load], help="default: %(default)s")
    parser.add_argument("--mlserver", type=os.path.abspath, help="the peer's program, for start_up")
    parser.add_argument("--store", type=Path, help="keeps the models between runs")
    arguments = parser.parse_args()
    stations, seconds, repeats = (100, 1, 1) if arguments.quick else (2000, 10, 5)
    with tempfile.TemporaryDirectory() as folder:
        for part in arguments.parts:
            if part == "start_up":
                figures = start_up(arguments.mlserver, repeats)
            else:
                figures = under_load[part](make_store(arguments.store or Path(folder), stations), seconds)
            print(f"== {part}", figures if isinstance(figures, str) else _lines(figures), sep="\n", flush=True)


if __name__ == "__main__":
    main()
