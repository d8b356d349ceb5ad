"""Which variables a recording keeps, and what it takes from a systemd unit."""

import signal
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.recording import Recorder
from tests.support.runner import Runner


def with_variables(recorder: Recorder, **variables: str) -> Recorder:
    return replace(recorder, cli=recorder.cli.with_environment(**variables))


def test_variables_that_the_workload_names_are_kept_and_the_rest_are_named(
    recorder: Recorder, native: Runner, work: Path
) -> None:
    (work / "source").write_text('#!/bin/sh\necho "$SHOP_PORT $TERM $ASKED_FOR $GIVEN $SHOP_TOKEN" NOT_UNREAD_EITHER\n')
    assert native.run("install", "source", "till").status == 0
    variables = {"SHOP_PORT": "3001", "TILL_NAME": "a", "UNREAD": "b", "PASSED": "c", "TERM": "vt100"}
    secret = {"SHOP_TOKEN": "hunter2", "OTHER_TOKEN": "hunter3"}
    recorded = with_variables(recorder, **variables, **secret).run("-e", "PASSED", "-e", "GIVEN=d", "--", "./till")

    environment = recorder.policy()["environment"]
    assert environment == {"GIVEN": "d", "LANG": "C.UTF-8", "PASSED": "c", "SHOP_PORT": "3001", "TILL_NAME": "a"}
    assert recorder.policy()["secrets"] == {"shop_token": {"from_env": "SHOP_TOKEN", "env": "SHOP_TOKEN"}}
    left = recorded.stderr.partition("these variables are not kept: ")[2].splitlines()[0].split()
    assert set(left) - {"PYTHONPATH"} == {"OTHER_TOKEN", "UNREAD"}
    assert "hunter" not in recorded.stderr + recorder.file.read_text()
    recorder.assert_lints_clean()
    assert recorder.replay.run().status == 125
    assert recorder.replay.with_environment(SHOP_TOKEN="new").run().output == "3001   d new NOT_UNREAD_EITHER\n"


def test_a_unit_gives_the_command_its_variables_and_its_folder(recorder: Recorder, work: Path) -> None:
    (work / "defaults").write_text("# A comment\nWORDS=\"b c\"\n  SPACED = one two \nDB_PASSWORD='hunter2'\n")
    (work / "app@.service").write_text(
        f"[Service]\nEnvironment=WORDS=a NAME=%i\nEnvironmentFile={work}/defaults\nEnvironmentFile=-{work}/missing\n"
        f"WorkingDirectory={work}\nExecStartPre=/bin/touch prepared\nExecStartPre=-/bin/false\nExecStart=/bin/false\n"
    )
    (work / "app@.service.d").mkdir()
    (work / "app@.service.d/command.conf").write_text(
        "[Service]\nExecStart=\nExecStart=/bin/printf [%%s] $WORDS ${SPACED} ${NAME}\nExecStopPost=/bin/true\n"
    )
    recorded = with_variables(recorder, CALLERS="unused").run("--unit", work / "app@first")
    assert recorded.stdout == "[b][c][one two][first]"
    assert "applies the unit's ExecStopPost=" in recorded.stderr
    assert (work / "prepared").exists()
    assert recorder.policy()["workdir"] == str(work)
    assert recorder.policy()["environment"] == {"NAME": "first", "SPACED": "one two", "WORDS": "b c"}
    assert recorder.replay.with_environment(DB_PASSWORD="new").run().output == recorded.stdout


@pytest.mark.parametrize("engine", ["userspace", "host"])
def test_a_units_umask_holds_in_the_recording_and_in_the_replay(recorder: Recorder, work: Path, engine: str) -> None:
    (work / "app.service").write_text("[Service]\nUMask=27\nExecStart=/bin/sh -c umask\n")
    assert recorder.run("--unit", work / "app.service").stdout == "0027\n"
    recorder.file.write_text(f"{recorder.file.read_text()}engine: {engine}\n")
    assert recorder.replay.run().output == "0027\n"


@pytest.mark.parametrize("has_pid_file", [True, False])
def test_the_replay_of_a_forking_unit_lasts_as_long_as_its_daemon(
    recorder: Recorder, work: Path, has_pid_file: bool
) -> None:
    (work / "daemon").write_text("trap 'echo stopped; exit' TERM; echo $$ >pid; echo ready\nwhile :; do sleep .1; done")
    (work / "app.service").write_text(
        f"[Service]\nType=forking\nWorkingDirectory={work}\nExecStart=/bin/setsid -f sh daemon\n"
        + f"PIDFile={work}/pid\n" * has_pid_file
    )
    for runner in (recorder.record.with_prefix("--unit", work / "app.service"), recorder.replay):
        with runner.start() as server:
            server.read_until("ready\n")
            if has_pid_file and runner != recorder.replay:
                assert "is running already" in runner.run().stderr
            server.process.send_signal(signal.SIGTERM)
            assert server.finish().output == "stopped\n"
        (work / "pid").unlink()
