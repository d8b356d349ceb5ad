"""Starting and stopping a composition, and what is left afterwards."""

import contextlib
import os
import signal
import socket
import stat

import pytest

from tests.support.bundles import host_mount
from tests.support.compositions import Project, idle, redis, shell
from tests.support.identity import as_both_users
from tests.support.runner import TIMEOUT, Runner, read_until, wait_until
from tests.support.terminal import on_terminal

SERVE = "while :; do sleep 1000 & wait; done"


@as_both_users
def test_workloads_start_in_order_and_stop_in_reverse(project: Project) -> None:
    def noting(name: str, first: str, **keys: object) -> dict[str, object]:
        script = f"trap 'sleep {0.2 * (name == 'front')}; echo stop {name} >>/w/order; exit' TERM; {first}; {SERVE}"
        return shell(script, filesystem=[host_mount("/w", project.folder, "rw")], **keys)

    peers = {"mode": "proxy", "allow": ["cache:6379"]}
    project.up(
        front=noting("front", "echo $(redis-cli -h cache ping) >>/w/order", depends_on=["back"], network=peers),
        back=noting("back", "echo ready", depends_on=["cache"]),
        cache=redis(command=["sh", "-c", "sleep 0.3; exec redis-server --save '' --protected-mode no"]),
    )
    order = project.folder / "order"
    wait_until(lambda: order.exists() and order.read_text(), "front has asked")
    project.await_log("back", "ready")
    rows = project.ps()
    assert [(name, row["state"], row["health"], row["restarts"]) for name, row in rows.items()] == [
        ("cache", "running", "healthy", 0),
        ("back", "running", "none", 0),
        ("front", "running", "none", 0),
    ]
    assert rows["cache"]["memory_bytes"] > 1 << 20
    assert stat.S_IMODE(project.state.stat().st_mode) == 0o700
    assert all(path.lstat().st_mode & 0o077 == 0 for path in project.state.iterdir())
    processes = project.processes()

    project.succeed("down")
    assert order.read_text() == "PONG\nstop front\nstop back\n"
    assert [process for process in processes[1:] if process.is_alive()] == []
    wait_until(lambda: not processes[0].is_alive(), "the supervisor ends")
    assert project.ps() == {}
    assert project.run("ps", "--check").status == 1


def test_independent_workloads_start_side_by_side(project: Project) -> None:
    def meeting(own: str, other: str) -> dict[str, object]:
        script = f"touch /w/{own}; until [ -e /w/{other} ]; do sleep 0.05; done; exec redis-server --save ''"
        return redis(command=["sh", "-c", script], filesystem=[host_mount("/w", project.folder, "rw")])

    project.up(left=meeting("left", "right"), right=meeting("right", "left"))
    assert project.run("ps", "--check").status == 0


def test_ups_at_once_start_one_composition_and_a_later_one_changes_nothing(project: Project) -> None:
    project.write(only=shell("echo started; exec sleep infinity"))
    with contextlib.ExitStack() as stack:
        ups = [stack.enter_context(project.command.start("up", "-d")) for _ in range(3)]
        results = [each.finish() for each in ups]
    assert [result.status for result in results] == [0, 0, 0]
    assert sorted(result.stderr.splitlines()[-1] for result in results) == ["shop is already up"] * 2 + ["shop is up"]
    project.await_log("only", "started")
    pids = project.pids()

    project.write(only=idle())
    refused = project.run("up", "-d")
    assert refused.status == 1
    assert "another definition of only" in refused.stderr
    assert project.pids() == pids
    assert project.run("logs").output == "only | started\n"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "broken exited with 3 before it was healthy"),
        ({"restart": "on-failure"}, "broken keeps ending: last it exited with 3"),
    ],
)
def test_a_failed_up_undoes_itself_and_shows_the_last_lines(
    project: Project, host_port: int, keys: dict[str, str], cause: str
) -> None:
    project.write(
        cache=redis(network={"mode": "proxy", "publish": [f"{host_port}:6379"]}),
        broken=redis(command=["sh", "-c", r"printf 'no \033[2Jdatabase' >&2; exit 3"], depends_on=["cache"], **keys),
        never=shell("echo started", depends_on=["broken"]),
    )
    result = project.run("up", "-d")
    assert result.status == 1
    assert "the last lines of broken:\n  no \\x1b[2Jdatabase\n" in result.stderr
    assert f": error: {cause}\n" in result.stderr
    assert "\nliteshield.yaml:" in result.stderr
    assert project.ps() == {}
    socket.create_server(("127.0.0.1", host_port)).close()
    assert project.run("logs", "never").output == ""


def test_a_workload_that_never_listens_fails_the_up(project: Project) -> None:
    project.write(deaf=idle(healthcheck={"tcp": 80, "interval": "10ms", "retries": 3}))
    result = project.run("up", "-d")
    assert result.status == 1
    assert "deaf is unhealthy: its check failed: nothing listens on port 80" in result.stderr


def test_what_the_host_lacks_is_found_before_anything_starts(project: Project) -> None:
    with socket.create_server(("127.0.0.1", 0)) as taken:
        network = {"mode": "proxy", "publish": [f"{taken.getsockname()[1]}:80"]}
        project.write(a=idle(network=network), b=idle(filesystem=[host_mount("/data", project.folder / "gone")]))
        result = project.run("up", "-d")
    assert result.status == 1
    assert "Address already in use" in result.stderr
    assert "gone: No such file or directory" in result.stderr
    assert "running" not in result.stderr


def test_a_killed_supervisor_leaves_no_process_and_no_stale_entry(project: Project, host_port: int) -> None:
    cache = redis(network={"mode": "proxy", "publish": [f"{host_port}:6379"]})
    project.up(cache=cache)
    processes = project.processes()
    os.kill(processes[0].pid, signal.SIGKILL)
    wait_until(lambda: not any(process.is_alive() for process in processes), "all have ended")
    assert project.ps() == {}
    assert "Server initialized" in project.run("logs").output
    assert "is not up" in project.run("restart", "cache").stderr
    assert "is not up" in project.succeed("down")
    assert not any(path.is_socket() for path in project.state.rglob("*"))
    assert project.up(cache=cache).endswith("shop is up\n")


def test_a_workload_that_ignores_its_stop_signal_is_killed_after_its_timeout(project: Project) -> None:
    script = f"trap 'echo asked' USR1; echo ready; {SERVE}"
    project.up(stubborn=shell(script, stop_signal="USR1", stop_timeout="1s", restart="always"))
    project.await_log("stubborn", "ready")
    project.succeed("down")
    assert project.run("logs").output.splitlines() == [
        "stubborn | ready",
        "stubborn | asked",
        "stubborn * still running 1 s after SIGUSR1, so it is killed",
        "stubborn * exited with 137",
    ]


def test_an_interrupted_up_undoes_itself(project: Project) -> None:
    project.write(slow=idle(healthcheck={"tcp": 80, "retries": 1000}))
    with project.command.start("up", "-d") as up:
        read_until(up.process.stderr.fileno(), "slow: starting\n")
        up.process.send_signal(signal.SIGINT)
        assert up.finish().status == 130
    assert project.ps() == {}


def test_up_in_the_foreground_tells_systemd_once_all_are_healthy_and_stops_on_term(project: Project) -> None:
    project.write(cache=redis())
    address = project.folder / "notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(address))
        manager.settimeout(TIMEOUT)
        address.chmod(0o666)
        with project.command.with_environment(NOTIFY_SOCKET=str(address)).start("up") as up:
            assert manager.recv(4096).startswith(b"READY=1\n")
            assert project.ps()["cache"]["health"] == "healthy"
            up.process.send_signal(signal.SIGTERM)
            result = up.finish()
        assert manager.recv(4096) == b"STOPPING=1"
        assert manager.recv(4096) == b"EXTEND_TIMEOUT_USEC=40000000"
    assert result.status == 0
    assert result.stdout.endswith("bye bye...\ncache * exited with 0\n")
    assert project.ps() == {}


def test_up_on_a_terminal_draws_a_display_and_ends_with_its_workloads(project: Project) -> None:
    project.write(job=shell("echo finished"))
    with on_terminal(project.command.with_environment(TERM="xterm"), "up") as terminal:
        seen = terminal.read_until("shop is up")
        assert terminal.job.finish().status == 0
    assert "\x1b[?25l" in seen
    assert "✓" in seen


def test_a_directory_with_other_files_is_not_taken_for_state(project: Project, cli: Runner) -> None:
    project.write(only=idle())
    (project.folder / "logs").mkdir()
    result = cli.run("compose", "--state-dir", ".", "up", "-d")
    assert result.status == 1
    assert "holds other files" in result.stderr
    assert (project.folder / "logs").is_dir()


def test_the_name_finds_the_composition_even_when_its_file_has_gone_wrong(project: Project, cli: Runner) -> None:
    compose = cli.with_environment(XDG_RUNTIME_DIR=str(project.folder)).with_prefix("compose")
    project.write(only=idle())
    try:
        assert compose.run("up", "-d").status == 0
        assert (project.folder / "liteshield-shop/control").is_socket()
        project.write(only={"comand": []})
        assert compose.run("ps").output.splitlines()[1].split()[:3] == ["only", "running", "-"]
        (project.folder / "liteshield.yaml").write_text("workloads: [")
        assert "`compose -n NAME` needs no file" in compose.run("down").stderr
    finally:
        assert "only: stopped" in compose.run("-f", "missing.yaml", "-n", "shop", "down").stderr
