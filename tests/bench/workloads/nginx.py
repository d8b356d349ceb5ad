"""One nginx process serves a 4 KiB file, and wrk asks for it from outside."""

import http.client
import re
from contextlib import closing
from pathlib import Path

from ..cpu import CpuMeter
from ..errors import BenchError
from ..platforms import Platform
from ..ports import LOOPBACK
from ..process import TIMEOUT_SECONDS, run
from ..workspace import Workspace, pattern
from . import Sample, Workload
from .serving import serving

PAGE = pattern(4096)
TEMPORARY_PATHS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
# The last notice of a start, which comes after the port is open.
READY = "getrlimit(RLIMIT_NOFILE)"


def _configure(directory: Path, port: int, site: Path) -> None:
    (directory / "index.html").write_bytes(PAGE)
    (directory / "nginx.conf").write_text(f"""
        daemon off; master_process off; user root; pid nginx.pid; error_log stderr notice;
        events {{ worker_connections 4096; }}
        http {{
            {" ".join(f"{name}_temp_path .;" for name in TEMPORARY_PATHS)}
            access_log off; sendfile on; tcp_nopush on; keepalive_requests 1000000;
            server {{ listen {LOOPBACK}:{port} backlog=4096; root "{site}"; }}
        }}
    """)


def _check_page(port: int) -> None:
    try:
        with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("GET", "/index.html")
            page = connection.getresponse().read()
    except (OSError, http.client.HTTPException) as error:
        raise BenchError(f"nginx did not answer: {error}") from error
    if page != PAGE:
        raise BenchError(f"nginx served something else: {page[:80]!r}")


def requests_per_second(connections: int, cached: bool = False) -> Workload:
    # wrk's time includes connecting.
    seconds = 1 if connections < 1000 else 2

    def measure(platform: Platform, workspace: Workspace) -> Sample:
        port = workspace.ports[0]
        with workspace.fresh_directory() as directory:
            _configure(directory, port, workspace.site if cached else Path())
            server = ["/usr/sbin/nginx", "-p", str(directory), "-c", "nginx.conf", "-e", "stderr"]
            with serving(platform, [server], READY, port):
                _check_page(port)
                meter = CpuMeter(without_clients=True)
                url = f"http://{LOOPBACK}:{port}/index.html"
                output = run(["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", url])
                cpu_seconds = meter.seconds()
                _check_page(port)
        match = re.search(r"([1-9]\d*) requests in .*^Requests/sec: +([\d.]+)", output, re.DOTALL | re.MULTILINE)
        if not match or "Socket errors" in output or "Non-2xx" in output:
            raise BenchError(f"wrk met errors:\n{output}")
        return Sample(float(match[2]), cpu_seconds / int(match[1]))

    return measure
