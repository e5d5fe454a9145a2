"""A real nginx on loopback, set up as docs/security.md shows."""

import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.servers import eventually, free_port, is_listening

MANUAL = Path(__file__).parents[1] / "docs/security.md"
CONFIGURATION = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    {temporary_folders}
    server {{
        listen 127.0.0.1:{port};
        {location}
        location / {{ return 404; }}
    }}
}}
"""


@contextmanager
def proxying(server):
    """Yields the address, with its path prefix, under which nginx serves a running server."""
    program, port = shutil.which("nginx"), free_port()
    assert program, "nginx is not installed; scripts/setup --test installs it"
    location = re.search(r"```nginx\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1]
    with tempfile.TemporaryDirectory(prefix="bikecast-nginx-") as folder:
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        Path(folder, "nginx.conf").write_text(
            CONFIGURATION.format(
                temporary_folders=" ".join(f"{kind}_temp_path {kind};" for kind in kinds),
                port=port,
                location=location.replace(":8000/", f":{server.port}/"),
            )
        )
        with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
            try:
                eventually(lambda: is_listening(port))
                yield f"http://127.0.0.1:{port}/bikes"
            finally:
                process.terminate()
