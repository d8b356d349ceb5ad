"""`compose reload`: all is validated first, and only what changed is touched."""

from tests.support.bundles import host_mount
from tests.support.compositions import Project, idle, redis, shell


def test_only_what_changed_is_touched(project: Project) -> None:
    project.up(same=idle(), changed=idle(), relabelled=idle(), removed=idle())
    before = project.pids()
    result = project.reload(
        added=idle(depends_on=["changed"]),
        changed=shell("echo $COLOUR; exec sleep infinity", environment={"COLOUR": "red"}),
        relabelled=idle(restart="always"),
        same=idle(),
    )
    assert result.status == 0
    assert "same" not in result.stderr
    after = project.pids()
    assert after.keys() == {"added", "changed", "relabelled", "same"}
    assert [name for name in after if after[name] == before.get(name)] == ["relabelled", "same"]
    project.await_log("changed", "red")
    assert project.succeed("reload") == "nothing has changed\n"
    project.succeed("kill", "relabelled")
    project.await_row("relabelled", restarts=1, state="running")


def test_a_mistake_in_any_workload_changes_none(project: Project) -> None:
    project.up(first=idle(), second=idle())
    before = project.pids()
    for second, cause in (
        (idle(syscalls={"allow": ["epol_wait"]}), 'did you mean "epoll_wait"?'),
        (idle(filesystem=[host_mount("/data", project.folder / "gone")]), "gone: No such file or directory"),
    ):
        result = project.reload(first=idle(workdir="/tmp"), second=second)
        assert result.status == 1
        assert cause in result.stderr
    assert project.pids() == before


def test_a_workload_that_fails_under_its_new_definition_gets_the_old_one_back(project: Project) -> None:
    project.up(cache=redis())
    result = project.reload(cache=redis(command=["redis-server", "--no-such", "option"]), extra=idle())
    assert result.status == 1
    assert "Bad directive" in result.stderr
    assert "the previous definitions are back in place" in result.stderr
    assert {name: row["health"] for name, row in project.ps().items()} == {"cache": "healthy"}


def test_a_port_can_pass_from_one_workload_to_another(project: Project, host_port: int) -> None:
    network = {"mode": "proxy", "publish": [f"{host_port}:6379"]}
    project.up(blue=redis(network=network))
    assert project.reload(green=redis(network=network)).status == 0
    assert project.ps()["green"]["ports"] == [f"127.0.0.1:{host_port}:6379"]
