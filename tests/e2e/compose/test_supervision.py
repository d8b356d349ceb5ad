"""A composition that is up: restarts, signals, logs, denials and idleness."""

import json
import os
import re
import signal
import time
from pathlib import Path

from tests.support.bundles import host_mount
from tests.support.compositions import Project, idle, redis, shell
from tests.support.runner import wait_until


def test_each_restart_policy_holds_and_the_pauses_double(project: Project) -> None:
    def ending(code: int, restart: str) -> dict[str, object]:
        script = f"until [ -e /w/go ]; do sleep 0.05; done; exit {code}"
        return shell(script, restart=restart, filesystem=[host_mount("/w", project.folder)])

    project.up(
        never=ending(1, "no"), done=ending(0, "on-failure"), failing=ending(1, "on-failure"), again=ending(0, "always")
    )
    (project.folder / "go").touch()
    project.await_log("failing", "restarting in", 4)
    project.await_log("again", "restarting in", 2)
    assert re.findall(r"restarting in (\S+) s", project.run("logs", "failing").output)[:4] == [
        "0.1",
        "0.2",
        "0.4",
        "0.8",
    ]
    rows = project.ps()
    assert [(rows[name]["state"], rows[name]["exit_code"], rows[name]["restarts"]) for name in ("never", "done")] == [
        ("exited", 1, 0),
        ("exited", 0, 0),
    ]
    assert rows["never"]["pid"] is None
    assert project.run("ps", "--check").status == 1
    assert "never is not running" in project.run("kill", "never").stderr


def test_kill_and_restart_touch_only_the_workload_that_they_name(project: Project) -> None:
    script = "trap 'echo hung up' HUP; echo ready; while :; do sleep 1000 & wait; done"
    project.up(cache=redis(), user=shell(script, depends_on=["cache"]))
    project.await_log("user", "ready")
    before = project.pids()
    project.succeed("kill", "-s", "HUP", "user")
    project.await_log("user", "hung up")
    project.succeed("restart", "cache")
    after = project.ps()
    assert (after["cache"]["health"], after["cache"]["restarts"]) == ("healthy", 1)
    assert after["cache"]["pid"] != before["cache"]
    assert after["user"]["pid"] == before["user"]
    misnamed = project.run("restart", "cahce")
    assert (misnamed.status, misnamed.stderr.splitlines()[-1]) == (1, '  hint: did you mean "cache"?')


def test_logs_are_prefixed_bounded_and_harmless(project: Project) -> None:
    project.up(
        flood=shell("seq 300000; echo last; exec sleep infinity"),
        odd=shell(r"printf 'a\033]0;title\007\tb\r\n\377\302\233\n'; echo problem >&2; exec sleep infinity"),
    )
    project.await_log("flood", "last")
    project.await_log("odd", "problem")
    assert sum(path.stat().st_size for path in (project.state / "logs").glob("flood.*")) <= 2 << 20
    assert sorted(project.run("logs", "odd").output.splitlines()) == [
        "odd | \\xff\\x9b",
        "odd | a\\x1b]0;title\\x07\tb",
        "odd | problem",
    ]
    *numbers, last = (line.removeprefix("flood | ") for line in project.run("logs", "flood").output.splitlines())
    assert last == "last"
    assert len(numbers) > 30000
    assert numbers == [str(number) for number in range(300001 - len(numbers), 300001)]
    assert project.run("logs", "--tail", "2", "flood").output == "flood | 300000\nflood | last\n"


def test_following_logs_misses_and_repeats_nothing_and_ends_with_down(project: Project) -> None:
    project.up(count=shell("i=0; while :; do echo $((i += 1)); sleep 0.02; done"))
    with project.command.start("logs", "-f") as follower:
        seen = follower.read_until("\n")
        project.await_log("count", "\n", len(project.run("logs").output.splitlines()) + 10)
        project.succeed("down")
        seen += follower.finish().output
    assert seen == project.run("logs").output
    assert seen.startswith("count | 1\ncount | 2\n")


def test_an_audit_lets_writes_go_ahead_and_gathers_events_by_workload(project: Project) -> None:
    writer = shell("echo text >/w/note; exec sleep infinity", filesystem=[host_mount("/w", project.folder)])
    project.up("--audit", "--events", "events.jsonl", writer=writer)
    file = project.folder / "events.jsonl"
    wait_until(lambda: "/w/note" in file.read_text(), "the write is reported")
    project.succeed("down")
    event = next(event for event in map(json.loads, file.read_text().splitlines()) if event["target"] == "/w/note")
    assert (event["workload"], event["enforced"]) == ("writer", False)
    assert (project.folder / "note").exists()


def test_ps_counts_denials_and_an_idle_composition_never_wakes(project: Project) -> None:
    project.up(quiet=idle(), denied=shell("echo >/usr/a; echo >/usr/b; echo tried; exec sleep infinity"))
    project.await_row("denied", denials=2)
    assert project.ps()["quiet"]["denials"] == 0
    processes = project.processes()

    def is_still() -> bool:
        before = [process.activity() for process in processes]
        time.sleep(1.2)
        return before == [process.activity() for process in processes]

    wait_until(is_still, "nothing runs for over a second")


def test_the_logger_is_confined_and_the_composition_ends_with_it(project: Project) -> None:
    project.up(only=idle())
    processes = project.processes()
    (logger,) = (process for process in processes if process.name == "liteshield-log")
    assert "NoNewPrivs:\t1\nSeccomp:\t2" in Path(f"/proc/{logger.pid}/status").read_text()
    os.kill(logger.pid, signal.SIGKILL)
    wait_until(lambda: not any(process.is_alive() for process in processes), "all have ended")
    assert "the logger has ended" in (project.state / "supervisor.log").read_text()
    (project.state / "supervisor.log").write_text("")
