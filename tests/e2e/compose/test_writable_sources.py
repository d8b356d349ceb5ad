"""A link that a workload leaves in a writable mount does not decide what a later launch is given."""

from typing import Any

import pytest

from tests.support.compositions import Project, idle, shell
from tests.support.runner import Runner

SHARED = {"path": "/shared", "type": "host", "source": "./shared", "mode": "rw"}


@pytest.fixture(autouse=True)
def folders(native: Runner) -> None:
    native.shell("mkdir -p shared/site private; echo public > shared/site/page; echo private > private/page")


def test_a_restart_follows_no_link_that_has_taken_a_sources_place(project: Project) -> None:
    def reader(path: str, **keys: Any) -> dict[str, Any]:
        return shell(f"cat {path}; exec sleep infinity", restart="always", **keys)

    readers = {
        f"{kind}-mount": reader("/site/page", filesystem=[{"path": "/site", "type": kind, "source": "./shared/site"}])
        for kind in ("host", "overlay")
    }
    readers["secret"] = reader("/run/secrets/page", secrets={"page": {"file": "./shared/site/page"}})
    project.up(writer=idle(filesystem=[SHARED]), **readers)
    for name in readers:
        project.await_log(name, "public")
    project.succeed("exec", "writer", "sh", "-c", "mv /shared/site /shared/old && ln -s ../private /shared/site")
    project.succeed("kill", *readers)
    for name in readers:
        project.await_log(name, "shared/site is a link in a folder that writer can write")
    assert "private" not in project.run("logs").output
    project.succeed("down")
    refused = project.run("up", "-d")
    assert refused.status == 1
    assert "shared/site is a link in a folder that writer can write" in refused.stderr


def test_links_elsewhere_are_followed_but_not_through_a_writable_mount(project: Project, native: Runner) -> None:
    native.shell("ln -s shared/site fair; ln -s ../private shared/planted; ln -s shared/planted indirect")

    def mounting(source: str) -> dict[str, Any]:
        return shell("cat /site/page", filesystem=[SHARED, {"path": "/site", "type": "host", "source": source}])

    project.write(only=mounting("./fair"))
    assert "only | public" in project.run("up").output
    project.write(only=mounting("./indirect"))
    assert "shared/planted is a link in a folder that only can write" in project.run("up").stderr


def test_the_events_file_and_the_composition_are_out_of_a_workloads_hands(project: Project, native: Runner) -> None:
    native.shell("ln -s ../private/page shared/events")
    project.write(only=idle(filesystem=[SHARED | {"source": "."}]))
    refused = project.run("up", "-d", "--events", "shared/events")
    assert "shared/events is a link in a folder that only can write" in refused.stderr
    native.shell("cp liteshield.yaml own.yaml")
    assert project.run("-f", "own.yaml", "up", "-d").status == 0
    assert "Read-only file system" in project.run("exec", "only", "sh", "-c", "echo >>/shared/own.yaml").stderr
