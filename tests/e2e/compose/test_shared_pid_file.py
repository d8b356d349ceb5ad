"""A command that joins a workload may change its PID file, and another workload may not."""

from tests.support.compositions import Project, idle
from tests.support.runner import Runner

DATA = {"path": "/data", "type": "host", "source": "data", "mode": "rw"}


def test_a_pid_file_belongs_to_the_whole_workload(project: Project, native: Runner) -> None:
    assert native.run("mkdir", "data").status == 0
    server = idle(
        filesystem=[DATA],
        command=["sh", "-c", "echo $$ >/data/app.pid; exec sleep infinity"],
        healthcheck={"command": ["test", "-s", "/data/app.pid"], "interval": "50ms", "retries": 200},
    )
    project.up(server=server, sidecar=idle(filesystem=[DATA]))
    rewrite = ("--", "sh", "-c", "echo 7 >/data/app.pid")
    assert project.run("exec", "server", *rewrite).status == 0
    assert "busy" in project.run("exec", "sidecar", *rewrite).stderr
    project.succeed("restart", "server")
    assert project.run("exec", "server", "--", "rm", "/data/app.pid").status == 0
