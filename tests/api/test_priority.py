import threading
import time
from concurrent.futures import ThreadPoolExecutor

from bikecast.api import priority
from tests.servers import eventually


def test_large_work_stands_still_during_small_work_and_then_goes_on(monkeypatch):
    monkeypatch.setattr(priority, "LONGEST_PAUSE_SECONDS", 60)
    monkeypatch.setattr(priority, "EXPECTED_FOR_SECONDS", 60)
    order, steps, stop = priority.Priority(), [], threading.Event()

    def large():
        while not stop.wait(0.001):
            steps.append(1)

    def small():
        before = len(steps)
        time.sleep(0.1)
        return len(steps) - before

    order.run_first(list)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(order.run_behind, large)
        try:
            eventually(lambda: steps)
            assert order.run_first(small) <= 1
            paused_at = len(steps)
            eventually(lambda: len(steps) > paused_at + 1)
        finally:
            stop.set()


def test_small_work_that_waits_for_large_work_is_no_deadlock():
    order = priority.Priority()
    with ThreadPoolExecutor(1) as thread:
        assert order.run_first(lambda: thread.submit(order.run_behind, lambda: "done").result(20)) == "done"
