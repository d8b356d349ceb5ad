"""`compose reload`: all is validated first, and only what changed is touched."""

import pytest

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


def test_rules_and_mounts_that_fit_apply_without_a_restart(project: Project) -> None:
    data = project.folder / "data"
    data.mkdir()
    (data / "private").touch()
    # It opens no file, since one that it has opened often would be handed to it, and hiding that takes a restart.
    script = """while :; do
        echo "$(redis-cli -h one ping),$(redis-cli -h two ping),$(ls /d/private)."
        sleep 0.2
    done 2>/dev/null"""

    def client(peer: str, *filesystem: dict[str, str]) -> dict[str, object]:
        return shell(script, network={"mode": "proxy", "allow": [f"{peer}:6379"]}, filesystem=filesystem)

    project.up(one=redis(), two=redis(), client=client("one", host_mount("/d", data)))
    project.await_log("client", "PONG,,/d/private.")
    before = project.pids()
    hidden = {"path": "/d/private", "type": "hidden"}
    result = project.reload(one=redis(), two=redis(), client=client("two", host_mount("/d", data), hidden))
    assert (result.status, result.stderr) == (0, "client: updated without a restart\n")
    project.await_log("client", ",PONG,.")
    assert project.pids() == before


@pytest.mark.needs_namespaces
def test_a_mount_turns_read_only_live_and_writable_again_by_a_restart(project: Project) -> None:
    def mounting(mode: str) -> dict[str, object]:
        return idle(filesystem=[host_mount("/w", project.folder, mode)])

    project.up(only=mounting("rw"))
    before = project.pids()
    assert project.reload(only=mounting("ro")).stderr == "only: updated without a restart\n"
    assert "Read-only file system" in project.run("exec", "only", "touch", "/w/new").stderr
    assert project.pids() == before
    assert "only: restarted, because " in project.reload(only=mounting("rw")).stderr
    project.succeed("exec", "only", "touch", "/w/new")


def test_a_new_value_of_a_secret_restarts_its_workload_and_a_bad_one_is_tried_again(project: Project) -> None:
    key = project.folder / "key"
    key.write_text("good")
    script = 'grep -q good /run/secrets/key && exec redis-server --save ""'
    project.up(other=idle(), user=redis(command=["sh", "-c", script], secrets={"key": {"file": "./key"}}))
    other = project.pids()["other"]
    key.write_text("bad")
    failed = project.run("reload")
    assert failed.status == 1
    assert "user: restarted, because a secret has another value" in failed.stderr
    key.write_text("good again")
    project.succeed("reload")
    assert project.run("exec", "user", "cat", "/run/secrets/key").output == "good again"
    assert project.pids()["other"] == other


@pytest.mark.needs_namespaces
def test_a_live_update_holds_for_a_restart_in_the_middle_of_the_reload(project: Project) -> None:
    data = project.folder / "data"

    def writer(mode: str) -> dict[str, object]:
        script = "touch /w/new && echo wrote || echo refused; exec sleep infinity"
        return shell(script, filesystem=[host_mount("/w", data, mode)], restart="always")

    data.mkdir()
    data.chmod(0o777)
    slow = shell("trap 'echo asked' TERM; echo ready; while :; do sleep 1000 & wait; done", stop_timeout="1m")
    project.up(writer=writer("rw"), slow=slow)
    project.await_log("writer", "wrote")
    project.await_log("slow", "ready")
    project.write(writer=writer("ro"))
    with project.command.start("reload") as reload:
        project.await_log("slow", "asked")
        project.succeed("kill", "writer")
        project.await_row("writer", restarts=1, state="running")
        project.succeed("kill", "slow")
        assert reload.finish().status == 0
    project.await_log("writer", "refused")


@pytest.mark.needs_namespaces
def test_the_lists_of_mounts_follow_a_live_update(project: Project) -> None:
    def lister(mode: str) -> dict[str, object]:
        script = "while :; do grep -h ' /w ' /proc/mounts /proc/self/mountinfo; sleep 0.2; done"
        return shell(script, filesystem=[host_mount("/w", project.folder, mode)])

    project.up(only=lister("rw"))
    project.await_log("only", "host /w host rw,nosuid 0 0")
    assert project.reload(only=lister("ro")).stderr == "only: updated without a restart\n"
    project.await_log("only", "host /w host ro,nosuid 0 0")
    project.await_log("only", "/w ro,nosuid - host host ro")
