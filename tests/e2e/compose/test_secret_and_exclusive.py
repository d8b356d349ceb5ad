"""Secret arguments and exclusive mounts, through a workload's whole life."""

from pathlib import Path

import pytest

from tests.support.compositions import Project, idle
from tests.support.runner import Runner

DATA = {"path": "/data", "type": "host", "source": "data", "mode": "rw"}


@pytest.mark.parametrize("engine", ["userspace", "host"])
def test_checks_commands_restarts_and_reloads_keep_the_secret_and_the_folder(
    project: Project, native: Runner, cli: Runner, work: Path, engine: str
) -> None:
    assert native.shell("mkdir data; echo hunter2 >password").status == 0
    ping = ["redis-cli", "-e", "-u", {"secret": "password", "template": "redis://default:{}@127.0.0.1"}, "ping"]
    cache = {
        "extends": ["base"],
        "engine": engine,
        "command": ["redis-server", "--dir", "/data", "--requirepass", {"secret": "password"}],
        "secrets": {"password": {"file": "password"}},
        "filesystem": [{**DATA, "exclusive": True}],
        "healthcheck": {"command": ping, "interval": "50ms", "retries": 200},
    }
    project.up(cache=cache)
    assert "NOAUTH" in project.run("exec", "cache", "--", "redis-cli", "ping").stdout
    assert project.run("exec", "cache", "--", "touch", "/data/made").status == 0
    project.succeed("restart", "cache")
    (work / "password").write_text("hunter3")
    assert project.reload(cache=cache).status == 0
    assert project.run("exec", "cache", "--", "redis-cli", "-a", "hunter3", "ping").stdout == "PONG\n"

    outsider = cli.run("run", "-v", "data:/data:rw", "--", "true")
    assert outsider.status == 125
    assert f"the sandbox of cache, process {project.pids()['cache']}," in outsider.stderr
    resolved = project.run("config").output
    assert resolved.count("secret: password") + resolved.count('"secret": "password"') == 2
    assert not [path for path in project.state.rglob("*") if path.is_file() and b"hunter" in path.read_bytes()]


def test_a_composition_that_could_never_run_is_refused_by_lint(project: Project, cli: Runner) -> None:
    project.write(db=idle(filesystem=[{**DATA, "exclusive": True}]), backup=idle(filesystem=[{**DATA, "source": "."}]))
    assert "exclusively" in cli.run("lint", "liteshield.yaml").stdout
    project.write(db=idle(healthcheck={"command": ["true", {"secret": "absent"}]}))
    assert 'the secret "absent", which is not defined' in cli.run("lint", "liteshield.yaml").stdout
