"""`compose metrics`, and the endpoint that Prometheus scrapes."""

import json
import socket
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from tests.support.compositions import Project, idle, redis, shell
from tests.support.runner import TIMEOUT, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _exchange(port: int, request: bytes) -> bytes:
    with socket.create_connection(("127.0.0.1", port), TIMEOUT) as client, client.makefile("rb") as answer:
        client.sendall(request)
        return answer.read()


def _samples(project: Project) -> dict[str, float]:
    text = project.run("metrics").output.replace('composition="shop",', "").replace(',replica="1"', "")
    return {name: float(value) for name, value in (line.split() for line in text.splitlines() if line[0] != "#")}


def test_metrics_count_what_happens_and_pass_promtool(project: Project, host_port: int) -> None:
    denied = shell("echo >/usr/a; echo >/usr/b; exec sleep infinity")
    project.up(cache=redis(network={"mode": "proxy", "publish": [f"{host_port}:6379"]}), denied=denied)
    project.await_row("denied", denials=2)
    project.succeed("restart", "denied")
    project.await_row("denied", denials=4)
    assert _exchange(host_port, b"QUIT\r\n") == b"+OK\r\n"
    with socket.create_connection(("127.0.0.1", host_port), TIMEOUT) as client:
        client.sendall(b"PING\r\n")
        assert client.recv(100) == b"+PONG\r\n"
        samples = _samples(project)
    expected = {
        'liteshield_healthy{workload="cache"}': 1,
        'liteshield_connections_total{workload="cache"}': 2,
        'liteshield_open_connections{workload="cache"}': 1,
        'liteshield_restarts_total{workload="denied"}': 1,
        'liteshield_denials_total{workload="denied",kind="create"}': 4,
        'liteshield_denials_total{workload="denied",kind="syscall"}': 0,
    }
    assert {name: samples[name] for name in expected} == expected
    assert samples['liteshield_memory_bytes{workload="cache"}'] > 1 << 20
    text = project.run("metrics").output
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, timeout=TIMEOUT, check=True)


@pytest.mark.slow
def test_the_endpoint_is_confined_bears_bad_clients_and_follows_reload(project: Project, host_port: int) -> None:
    project.heading["metrics"] = host_port
    project.up(only=idle())
    silent = [socket.create_connection(("127.0.0.1", host_port), TIMEOUT) for _ in range(70)]
    for request, start in (
        (b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n", b"HTTP/1.1 200"),
        (b"GET / HTTP/1.1\r\n\r\n", b"HTTP/1.1 404"),
        (b"PUT /metrics HTTP/1.1\r\n\r\n", b"HTTP/1.1 405"),
        (b"\xff\0\n\n", b"HTTP/1.1 400"),
    ):
        assert _exchange(host_port, request).startswith(start)
    for client in silent:
        client.close()
    (server,) = (process for process in project.processes() if process.name == "liteshield-http")
    assert "Seccomp:\t2" in Path(f"/proc/{server.pid}/status").read_text()

    with socket.create_server(("127.0.0.1", 0)) as taken:
        project.heading["metrics"] = other = taken.getsockname()[1]
        assert "cannot serve metrics at" in project.reload(only=idle()).stderr
    assert b"liteshield_up{" in _exchange(host_port, b"GET /metrics HTTP/1.0\r\n\r\n")
    assert project.succeed("reload") == f"metrics: served at 127.0.0.1:{other}\n"
    assert b"liteshield_up{" in _exchange(other, b"GET /metrics HTTP/1.0\r\n\r\n")
    with pytest.raises(ConnectionRefusedError):
        _exchange(host_port, b"")


def test_prometheus_scrapes_the_endpoint(project: Project, host_port: int, tmp_path: Path) -> None:
    project.heading["metrics"] = f"127.0.0.1:{host_port}"
    project.up(web=idle(replicas=2))
    job = {"job_name": "shop", "scrape_interval": "1s", "static_configs": [{"targets": [f"127.0.0.1:{host_port}"]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{_free_port()}"
    query = urllib.parse.urlencode({"query": 'sum(liteshield_ready{workload="web"})'})

    def sees_both_replicas() -> bool:
        try:
            with _DIRECT.open(f"http://{address}/api/v1/query?{query}", timeout=TIMEOUT) as answer:
                return [each["value"][1] for each in json.load(answer)["data"]["result"]] == ["2"]
        except OSError:
            return False

    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address",
        address,
    ]
    with subprocess.Popen(command, cwd=tmp_path) as prometheus:
        try:
            wait_until(sees_both_replicas, "Prometheus has the metrics")
        finally:
            prometheus.kill()
