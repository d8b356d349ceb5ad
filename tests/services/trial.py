"""Records one service from its unit, and takes the unedited policy through a service's ordinary life.

`python -m tests.services.trial NAME FOLDER` must be process 1 of new PID, mount, IPC and network namespaces. It changes
only copies of the host's folders, and whatever it leaves running ends with it.

The recording is a calm one: the service starts, answers and stops. All else happens first in the sandbox. With
`--native` the same life is lived with no recording and no sandbox, which shows whether the table's entry is right.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from tests.services import machine
from tests.services.service import Change, Data, Lacks, LogFile, Output, Service, SystemLog
from tests.services.table import SERVICES
from tests.support.installation import COMMAND
from tests.support.runner import TIMEOUT

PATIENCE = 3 * TIMEOUT
CLEAN_ENDS = (0, 128 + signal.SIGTERM)
HARMLESS = re.compile(r"warning: turned a client away|note: killed \d+ process|note: a connection to port")
"""Clients come before a slow server listens, also from inside, and a unit leaves helpers for systemd to end."""
POLICY = machine.WORK / "policy.yaml"
MESSAGES = machine.WORK / "messages.txt"

Process = subprocess.Popen[bytes]


def shell(script: str, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["sh", "-ec", script],
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=PATIENCE,
        check=False,
    )


def must(script: str, **variables: str) -> None:
    done = shell(script, **variables)
    assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"


def must_not(script: str) -> None:
    assert shell(script).returncode != 0, f"it holds already, and so would show nothing: {script}"


def eventually(script: str, process: Process, **variables: str) -> None:
    """Some clients are as costly as their servers, so the pauses grow."""
    started = time.monotonic()
    while (done := shell(script, **variables)).returncode != 0:
        waited = time.monotonic() - started
        assert process.poll() is None, f"it ended with {process.returncode}, before: {script}"
        assert waited < PATIENCE, f"timed out: {script}\n{done.stdout}{done.stderr}"
        time.sleep(min(0.05 + waited / 4, 2))


@contextmanager
def running(service: Service, *command: str | Path) -> Iterator[Process]:
    """Boots, starts it, waits until it serves, and at the end stops it."""
    machine.boot(service)
    with MESSAGES.open("wb") as file:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    try:
        eventually(service.serves, process)
        yield process
        process.send_signal(service.stop)
        assert process.wait(PATIENCE) in CLEAN_ENDS, f"it stopped with {process.returncode}"
    finally:
        print(MESSAGES.read_text(errors="replace"), flush=True)


@contextmanager
def replaying(service: Service) -> Iterator[Process]:
    with running(service, COMMAND, "run", "-p", POLICY) as process:
        yield process
    messages = re.findall("liteshield: (.*)", MESSAGES.read_text(errors="replace"))
    assert all(map(HARMLESS.match, messages)), messages


def record(service: Service) -> None:
    with running(service, COMMAND, "profile", "record", "-o", POLICY, "--unit", service.unit):
        pass
    print(POLICY.read_text(), flush=True)
    linted = subprocess.run([COMMAND, "lint", "--format", "json", POLICY], stdout=subprocess.PIPE, check=False)
    assert json.loads(linted.stdout) == [], linted.stdout


def reconfigure(change: Change, process: Process) -> None:
    must_not(change.has_taken_effect)
    must(change.edit)
    if not isinstance(change.reload, Lacks):
        must(change.reload, MAINPID=str(process.pid))
        eventually(change.has_taken_effect, process)


def rotate(log: LogFile, process: Process) -> None:
    """A file that starts with a zero byte is being written at its old offset."""
    is_written = f'LOG={log.file}; {log.write}; head -c 1 "$LOG" | grep -a "[[:print:][:space:]]"'
    eventually(is_written, process, MAINPID=str(process.pid))
    must(f'LOG={log.file}; {log.rotate}; test -s "$LOG.1"', MAINPID=str(process.pid))
    eventually(is_written, process, MAINPID=str(process.pid))


def expect_line(log: SystemLog | Output, process: Process) -> None:
    file = machine.SYSTEM_LOG if isinstance(log, SystemLog) else MESSAGES
    must(log.write, MAINPID=str(process.pid))
    eventually(f'grep -ae "$LINE" {file}', process, LINE=log.line)


def live(service: Service, started: Callable[[], AbstractContextManager[Process]]) -> None:
    os.truncate(machine.SYSTEM_LOG, 0)
    with started() as process:
        if isinstance(service.change, Change):
            reconfigure(service.change, process)
        if isinstance(service.log, LogFile):
            rotate(service.log, process)
        elif not isinstance(service.log, Lacks):
            expect_line(service.log, process)
        eventually(service.serves, process)
        if isinstance(service.data, Data):
            must_not(service.data.find)
            must(service.data.store)
    with started() as process:
        if isinstance(service.change, Change):
            eventually(service.change.has_taken_effect, process)
        if isinstance(service.data, Data):
            eventually(service.data.find, process)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SERVICES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--native", action="store_true")
    arguments = parser.parse_args()
    service = SERVICES[arguments.name]
    os.environ.clear()
    os.environ.update(PATH="/usr/sbin:/usr/bin:/sbin:/bin", HOME=str(machine.WORK))
    os.umask(0o022)
    arguments.folder.chmod(0o755)
    machine.install(service, arguments.folder.resolve())
    try:
        if arguments.native:
            live(service, partial(running, service, sys.executable, "-m", "tests.services.native", service.unit))
        else:
            record(service)
            live(service, partial(replaying, service))
    finally:
        print(machine.SYSTEM_LOG.read_text(errors="replace"))


if __name__ == "__main__":
    main()
