"""What the benchmarks share. It imports little, because a child's peak memory starts from its parent's."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA, PEER_FOLDER = SHARED / "data", SHARED / "bench"
BIKECAST = "-c", "from bikecast.cli.main import main; main()"


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    printed: str


def measure(*arguments):
    """Runs Python with these arguments."""
    command, began = [sys.executable, *map(str, arguments)], time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process:
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"{command[3:]} failed:\n{errors.read()}")
    return Run(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed)


def parser_for(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it works")
    return parser
