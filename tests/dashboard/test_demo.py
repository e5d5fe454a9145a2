import os
import socket
import subprocess
import sys

from playwright.sync_api import expect

from tests.servers import COMMAND, eventually, free_port


def test_the_demo_opens_a_current_town_and_leaves_nothing(visit, tmp_path):
    work, opened, opener = tmp_path / "work", tmp_path / "opened", tmp_path / "opener.py"
    work.mkdir()
    opener.write_text(f"import pathlib, sys; pathlib.Path({str(opened)!r}).write_text(sys.argv[1])")
    users_own = {
        "BIKECAST_STORE": str(work / "store"),
        "BIKECAST_DATABASE_URL": f"sqlite:///{work}/real.sqlite",
        "BIKECAST_API_KEY": "secret",
    }
    variables = os.environ | users_own | {"TMPDIR": str(work), "BROWSER": f"{sys.executable} {opener} %s"}
    port = free_port()
    command = [*COMMAND, "demo", "--stations", "20", "--port", str(port)]
    with subprocess.Popen(command, cwd=work, env=variables, stdout=subprocess.PIPE, text=True) as demo:
        try:
            address = eventually(lambda: demo.poll() is not None or (opened.exists() and opened.read_text()), 300)
            assert address == f"http://127.0.0.1:{port}/"
            page = visit.open(address)
            page.locator("#advice-hours").get_by_text("24 h").click()
            expect(page.locator("#synthetic")).to_be_visible()
            expect(page.locator("#stock-source")).to_contain_text("Stock from the feed, ")
            expect(page.locator("#map .station:not(.unknown)")).to_have_count(20)
            expect(page.locator("#map .van-tag")).to_have_text(["Van 1", "Van 2"])
            expect(page.locator("#plan-age")).to_contain_text("Planned at ")
            page.get_by_role("button", name="Moves").click()
            expect(page.locator("#map .move").first).to_be_attached()
            page.get_by_role("link", name="Forecast", exact=True).click()
            expect(page.locator("#chart .counted")).to_be_visible()
            assert visit.leave() == []
        finally:
            demo.terminate()
        assert address in demo.stdout.read()
    assert [path.name for path in work.iterdir() if not path.name.startswith("torchinductor")] == []


def test_a_port_in_use_is_refused_before_training():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = subprocess.run([*COMMAND, "demo", "--port", str(port)], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == f"error: cannot listen on 127.0.0.1:{port}; choose another --port\n"
