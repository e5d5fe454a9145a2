"""Runs Python in a process that gets `kill -9` at a chosen step of its work on a folder."""

import signal
import subprocess
import sys

_TRIPWIRE = """
import os, signal, sys
steps_left = {step}
def count_step(event, arguments):
    global steps_left
    changes = event in ("os.mkdir", "os.rename", "os.remove") or event == "open" and arguments[1] != "r"
    if changes and {within!r} in str(arguments[0]):
        steps_left -= 1
        if not steps_left:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count_step)
"""


def adding_a_version(store_path, size):
    """Code that adds a version of "town" with a file of this many bytes."""
    store = f"from bikecast.store.store import Store; Store({str(store_path)!r})"
    return f"{store}.add('town', {{'model.pt': bytes({size})}}, {{}})"


def killed_at(step, within, code):
    """False if `code` ended before that many steps. A step creates, writes, flushes or renames a path with `within`."""
    run = subprocess.run([sys.executable, "-c", _TRIPWIRE.format(step=step, within=str(within)) + code])
    assert run.returncode in (0, -signal.SIGKILL)
    return run.returncode != 0
