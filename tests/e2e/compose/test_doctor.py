"""`doctor -p` on a composition that is up."""

import json
import socket

from tests.support.compositions import Project, idle
from tests.support.loopback import free_port
from tests.support.runner import Runner


def test_a_compositions_own_port_is_not_blamed(project: Project, cli: Runner, host_port: int) -> None:
    def failed(runner: Runner) -> list[str]:
        checks = json.loads(runner.run("doctor", "-p", "liteshield.yaml", "--format", "json").stdout)["checks"]
        return [check["name"] for check in checks if check["status"] == "failed"]

    project.heading["metrics"] = metrics = free_port()
    project.up(web=idle(network={"mode": "proxy", "publish": [f"{host_port}:80"]}))
    assert failed(cli.with_environment(LITESHIELD_STATE_DIR=str(project.state))) == []
    assert failed(cli.with_environment(LITESHIELD_STATE_DIR="other")) == [
        f"web: port 127.0.0.1:{host_port}",
        f"metrics: port 127.0.0.1:{metrics}",
    ]
    with socket.create_server(("127.0.0.1", 0)) as other:
        project.heading["metrics"] = taken = other.getsockname()[1]
        project.write(web=idle())
        assert failed(cli.with_environment(LITESHIELD_STATE_DIR=str(project.state))) == [
            f"metrics: port 127.0.0.1:{taken}"
        ]
