"""From denial to policy: audit a workload, merge its events, and run it enforced."""

import json
import socket
from pathlib import Path

from tests.support.runner import Runner

WORKLOAD = """
import os, socket, sys
with open("/app/log", "a") as log:
    log.write("ran\\n")
os.mkdir("/app/out/" + sys.argv[1])
socket.create_connection(("host.liteshield.internal", int(sys.argv[2]))).close()
print(open(sys.argv[3]).read())
"""

UNMOUNTED = Path("/etc/issue")
"""The tests' own folder will not do: `base` has a tmpfs above it."""

POLICY = """\
version: 1
extends: [base]
syscalls:
  allow: ["@basic", "@memory", "@threads", "@signal", "@time", "@file-io", "@io-event"]
filesystem:
  - {path: /app, type: host, source: ./app}
"""


def test_a_policy_merged_with_its_audit_runs_the_workload_and_no_more(cli: Runner, native: Runner, work: Path) -> None:
    assert native.shell("mkdir -p app/out && touch app/log app/other").status == 0
    (work / "app/main.py").write_text(WORKLOAD)
    (work / "policy.yaml").write_text(POLICY)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]

        def command(name: str) -> tuple[str | int | Path, ...]:
            return "--", "python3", "-I", "/app/main.py", name, port, UNMOUNTED

        assert cli.run("run", "-p", "policy.yaml", *command("refused")).status == 1
        # An unmounted path stays absent under an audit, so this run gets as far as its last line.
        cli.run("run", "-p", "policy.yaml", "--audit", "--events", "events", *command("audited"))
        events = [json.loads(line) for line in (work / "events").read_text().splitlines()]
        assert {
            ("syscall", "mkdir", False),
            ("write", "/app/log", False),
            ("create", "/app/out/audited", False),
            ("connect", f"host:{port}", False),
            ("read", str(UNMOUNTED), True),
        } <= {(event["kind"], event["target"], event["enforced"]) for event in events}
        digest = json.loads(cli.run("explain", "policy.yaml", "--format", "json").output)["policy_digest"]
        assert {event["policy_digest"] for event in events} == {digest}

        assert cli.run("profile", "merge", "policy.yaml", "--events", "events", "-o", "policy.yaml").output == ""
        assert cli.run("lint", "--strict", "policy.yaml").output == ""
        enforced = cli.run("run", "-p", "policy.yaml", *command("enforced"))
    assert (enforced.output, enforced.stderr) == (UNMOUNTED.read_text() + "\n", "")
    assert (work / "app/log").read_text() == "ran\nran\n"
    assert "denied" in cli.run("run", "-p", "policy.yaml", "--", "tee", "/app/other").stderr


def test_an_audit_prints_the_denial_that_an_ordinary_run_does(cli: Runner) -> None:
    ordinary = cli.run("run", "cat", UNMOUNTED).stderr
    assert "no mount covers this path" in ordinary
    assert cli.run("run", "--audit", "--events", "events", "cat", UNMOUNTED).stderr == ordinary


def test_a_path_too_long_for_an_event_is_never_offered_as_a_grant(cli: Runner, work: Path) -> None:
    path = "/" + "/".join(["d" * 100] * 40) + "/" + "f" * 30
    result = cli.run("run", "--events", "events", "--", "sh", "-c", f"echo > {path}")
    assert result.status != 0
    assert {json.loads(line)["kind"] for line in (work / "events").read_text().splitlines()} == {"refused"}


FLOOD = """
import contextlib, os, socket
for number in range(20000):
    with contextlib.suppress(OSError):
        os.mkdir(f"/usr/{number}")
for _ in range(5):
    with contextlib.suppress(OSError):
        socket.sethostname("other")
"""


def test_a_flood_of_different_events_is_counted_in_bounded_space(cli: Runner, work: Path) -> None:
    assert cli.run("run", "--events", "events", "--", "python3", "-I", "-c", FLOOD).status == 0
    events = [json.loads(line) for line in (work / "events").read_text().splitlines()]
    assert len(events) < 16384 + 30
    assert sum(event["count"] for event in events if event["call"] == "mkdir") == 20000
    assert sum(event["count"] for event in events if event["target"] == "sethostname") == 5
    assert ("refused", "(further events)") in {(event["kind"], event["target"]) for event in events}
