"""The example: nginx, a Python application and Redis."""

import http.client
import shutil
from pathlib import Path

from tests.support.compositions import Project
from tests.support.identity import as_both_users
from tests.support.runner import TIMEOUT

EXAMPLE = Path(__file__).parents[3] / "examples/shop"


@as_both_users
def test_the_shop_serves_recovers_and_keeps_nginx_from_redis(project: Project, host_port: int) -> None:
    for file in EXAMPLE.iterdir():
        if file.is_file():
            shutil.copyfile(file, project.folder / file.name)
    composition = project.folder / "liteshield.yaml"
    composition.write_text(composition.read_text().replace("127.0.0.1:18080:", f"127.0.0.1:{host_port}:"))

    def visit() -> str:
        client = http.client.HTTPConnection("127.0.0.1", host_port, timeout=TIMEOUT)
        client.request("GET", "/")
        response = client.getresponse()
        assert response.headers["Server"].startswith("nginx")
        return response.read().decode()

    project.succeed("up", "-d")
    assert [visit(), visit()] == [f"Welcome to the shop. You are visitor {number}.\n" for number in (1, 2)]
    before = project.ps()
    assert [row["denials"] for row in before.values()] == [0, 0, 0], project.run("logs").output
    assert "NOAUTH" in project.run("exec", "app", "redis-cli", "-h", "cache", "ping").output

    address = project.run("exec", "app", "getent", "hosts", "cache").output.split()[0]
    for place in ("cache", address, "127.0.0.1"):
        assert "Could not connect" in project.run("exec", "web", "redis-cli", "-h", place, "ping").stderr

    project.succeed("kill", "cache")
    project.await_row("cache", restarts=1, health="healthy")
    assert "You are visitor 1." in visit()
    assert [name for name, pid in project.pids().items() if pid == before[name]["pid"]] == ["app", "web"]

    configuration = project.folder / "nginx.conf"
    configuration.write_text(configuration.read_text().replace("app:8000", f"{address}:6379"))
    project.succeed("restart", "web")
    assert "502 Bad Gateway" in visit()
    project.await_log("web", "denied: connect(")

    project.succeed("down")
    endings = project.run("logs", "--tail", "1").output.splitlines()
    assert endings == ["web   * exited with 0", "app   * exited with 0", "cache * exited with 0"]
