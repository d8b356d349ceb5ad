"""curl asks an nginx outside, over TLS. Natively it sends the token itself, and in LiteShield the gateway adds it."""

import random
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from liteshield.policy.destinations import HOST_NAME

from ..errors import BenchError
from ..platforms import Platform
from ..platforms.liteshield import LiteShield
from ..ports import LOOPBACK
from ..process import run, start
from ..workspace import Workspace
from . import Sample, Workload
from .nginx import PAGE, READY, TEMPORARY_PATHS

TOKEN = "bench-4Qk/9x+Tz0Lm2Vb7Hs5Wd8Ye1Ru6Pa3Nc"
REQUESTS = 1000
LARGE_SIZE = 256 << 20

Fetch = Callable[..., list[tuple[int, float]]]
"""Takes a path and curl's options. Returns the bytes that moved and the seconds, for each request."""


def _configure(directory: Path, port: int) -> None:
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
    files = ["-keyout", str(directory / "key.pem"), "-out", str(directory / "certificate.pem")]
    run(["openssl", *request.split(), "-addext", f"subjectAltName=DNS:{HOST_NAME}", *files])
    (directory / "token").write_text(TOKEN)
    (directory / "nginx.conf").write_text(f"""
        daemon off; master_process off; user root; pid nginx.pid; error_log stderr notice;
        events {{ }}
        http {{
            {" ".join(f"{name}_temp_path .;" for name in TEMPORARY_PATHS)}
            access_log off; keepalive_requests 1000000; client_max_body_size 0; client_body_buffer_size 1m;
            ssl_certificate certificate.pem; ssl_certificate_key key.pem; ssl_protocols TLSv1.3;
            server {{
                listen {LOOPBACK}:{port} ssl; root .; dav_methods PUT;
                if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }}
            }}
        }}
    """)


@contextmanager
def _client(platform: Platform, workspace: Workspace, directory: Path) -> Iterator[Fetch]:
    port = workspace.ports[0]
    _configure(directory, port)
    curl = ["curl", "-fsS", "--http1.1", "-o", "/dev/null", "-w", r"%{size_download} %{size_upload} %{time_total}\n"]
    if isinstance(platform, LiteShield):
        platform = platform.through_gateway(port, directory / "token", directory / "certificate.pem")
    else:
        curl += ["-H", f"Authorization: Bearer {TOKEN}", "--cacert", str(directory / "certificate.pem")]
        curl += ["--resolve", f"{HOST_NAME}:{port}:{LOOPBACK}"]

    def fetch(path: str, *options: str) -> list[tuple[int, float]]:
        with platform.prepare([*curl, *options, f"https://{HOST_NAME}:{port}/{path}"]) as command:
            rows = [line.split() for line in run(command).splitlines()]
        return [(int(received) + int(sent), float(seconds)) for received, sent, seconds in rows]

    with start(["/usr/sbin/nginx", "-p", str(directory), "-c", "nginx.conf", "-e", "stderr"]) as server:
        server.await_output(READY)
        yield fetch


def request_milliseconds(platform: Platform, workspace: Workspace) -> Sample:
    with workspace.fresh_directory() as directory, _client(platform, workspace, directory) as fetch:
        (directory / "page").write_bytes(PAGE)
        _, *kept = fetch(f"page?[0-{REQUESTS}]")
    if [size for size, _ in kept] != [len(PAGE)] * REQUESTS:
        raise BenchError("curl did not get the page each time")
    return Sample(statistics.fmean(seconds for _, seconds in kept) * 1000)


def gigabits_per_second(uploads: bool) -> Workload:
    def measure(platform: Platform, workspace: Workspace) -> Sample:
        with workspace.fresh_directory() as directory, _client(platform, workspace, directory) as fetch:
            (directory / "large").write_bytes(random.Random(0).randbytes(1 << 20) * (LARGE_SIZE >> 20))
            ((size, seconds),) = fetch("copy", "-T", str(directory / "large")) if uploads else fetch("large")
            if size != LARGE_SIZE or (uploads and (directory / "copy").stat().st_size != LARGE_SIZE):
                raise BenchError(f"curl moved {size:,} bytes of {LARGE_SIZE:,}")
        return Sample(size * 8e-9 / seconds)

    return measure
