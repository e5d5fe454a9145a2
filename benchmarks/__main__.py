"""Times every feature through every interface. It takes about half an hour, on a machine that does nothing else.

python -m benchmarks [--quick] [--mlserver PATH]
"""

import subprocess
import sys

from benchmarks.measuring import parser_for

parser = parser_for(__doc__)
parser.add_argument("--mlserver", help="the peer's program, for start-up time and memory")
options = parser.parse_args()
for name in ("commands", "import_trips", "training", "recipes", "scores", "serving", "rebalance", "vans"):
    print(f"\n# {name}", flush=True)
    peer = ["--mlserver", options.mlserver] if name == "serving" and options.mlserver else []
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *["--quick"] * options.quick, *peer], check=True)
