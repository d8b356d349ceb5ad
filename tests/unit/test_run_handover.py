"""What `run` hands to the launcher, seen by a script in the launcher's place."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.plans import read_records

WITH_RECORDER = f"""
import pathlib, sys
from liteshield import resources
from liteshield.cli.main import main
resources.native = lambda name: pathlib.Path({str(Path(__file__).with_name("recording_launcher.sh"))!r})
sys.exit(main())
"""

CEILING = """echo '{version: 1, extends: [base], network: {mode: proxy, allow: ["host:*"]}}' |"""


@pytest.fixture
def handed_over(save):
    def run(*arguments, environment=None, shell_prefix=""):
        command = ["/bin/sh", "-c", f'{shell_prefix} exec "$@"', "sh", sys.executable, "-c", WITH_RECORDER, "run"]
        subprocess.run([*command, *arguments], env=environment or {}, check=True)
        return read_records(Path("plan").read_bytes())

    return run


def test_flags_merge_after_the_policies(handed_over, save, tmp_path):
    first = save("command: [old]\nworkdir: /old\nhostname: first\nenvironment: {A: old}", "first.yaml")
    flags = "-v ./a:b:/work:rw -v /usr:/usr -e A=new=1 -w /work --publish 8080:80 --engine userspace"
    records = handed_over("-p", first, "-p", save("hostname: second"), *flags.split(), "ls", "-v", "--help")
    assert records["argument"] == [[b"ls"], [b"-v"], [b"--help"]]
    assert records["environment"] + records["workdir"] + records["hostname"] == [[b"A=new=1"], [b"/work"], [b"second"]]
    assert records["mount"] == [
        [b"host", b"/usr", b"/usr", b"f", b"0", b"-v /usr:/usr"],
        [b"host", b"/work", bytes(tmp_path / "a:b"), b"wf", b"0", b"-v ./a:b:/work:rw"],
    ]
    assert records["network"] == [[b"proxy", b"--publish 8080:80"]]
    assert records["publish"] == [[b"127.0.0.1", b"8080", b"80", b"--publish 8080:80", b"tcp"]]


def test_an_audit_keeps_the_digest_and_hands_over_its_events_file(handed_over):
    enforced = handed_over("--allow", "host:80", "--ceiling", "/dev/stdin", "true", shell_prefix=CEILING)
    audited = handed_over("--allow", "host:80", "--audit", "--events", "events", "true")
    assert enforced["allow"] == [[b"host", b"", b"0", b"80", b"80", b"--allow host:80", b"tcp"]]
    assert enforced["identity"] == audited["identity"]
    assert not {"audit", "events_file"} & enforced.keys()
    assert audited["audit"] == [[]]
    assert audited["events_file"] == [[b"events"]]


def test_only_named_variables_get_in_and_python_adds_none(handed_over):
    records = handed_over("-e", "GIVEN", "-e", "LC_CTYPE", "true", environment={"GIVEN": "1", "SECRET": "2"})
    assert [entry.partition(b"=")[0] for (entry,) in records["environment"]] == [b"GIVEN", b"HOME", b"PATH"]
    assert b"SECRET=2" in Path("environ").read_bytes()
    assert b"LC_CTYPE" not in Path("environ").read_bytes()


def test_bytes_that_are_not_utf8_arrive_unchanged(handed_over, save, tmp_path):
    arguments = ("-p", save(""), "-e", "A", "-e", b"\xfb=\xfa", "-v", b"\xfd:/\xfc", "--", b"caf\xe9")
    records = handed_over(*arguments, environment={"A": os.fsdecode(b"\xff")})
    assert records["argument"] + records["environment"] == [[b"caf\xe9"], [b"A=\xff"], [b"\xfb=\xfa"]]
    assert records["mount"][0][1:3] == [b"/\xfc", bytes(tmp_path) + b"/\xfd"]


def test_the_callers_ignored_signals_stay_and_pythons_do_not(handed_over):
    handed_over("true", shell_prefix="trap '' HUP;")
    mask = int(Path("ignored").read_text().split()[1], 16)
    assert [mask >> number - 1 & 1 for number in (signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ)] == [1, 0, 0]


def test_the_plan_does_not_take_the_place_of_a_closed_stream(handed_over):
    handed_over("true", shell_prefix="exec <&-;")
    assert int(Path("descriptor").read_text()) > 2
