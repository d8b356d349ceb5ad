"""Records one service from its unit, and takes the unedited policy through a service's ordinary life.

`python -m tests.services.trial NAME FOLDER` must be process 1 of new PID, mount and network namespaces. It changes only
copies of the host's folders, and whatever it leaves running ends with it.

The recording is a calm one: the service starts, answers once and stops. All else happens first in the sandbox.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.services.table import SERVICES, Service
from tests.support.installation import COMMAND
from tests.support.runner import TIMEOUT, wait_until

CLEAN_ENDS = (0, 128 + signal.SIGTERM)


def shell(script: str, main: int = 0) -> bool:
    variables = {**os.environ, "MAINPID": str(main or "")}
    done = subprocess.run(["sh", "-ec", script], env=variables, stdout=subprocess.DEVNULL, timeout=TIMEOUT, check=False)
    return done.returncode == 0


def must(script: str, main: int = 0) -> None:
    assert shell(script, main), script


def isolate(service: Service, work: Path) -> None:
    assert os.getpid() == 1, "it needs namespaces of its own"
    must("ip link set lo up")
    for number, folder in enumerate(service.folders):
        must(f"cp -a {folder} {work}/{number}; mount --bind {work}/{number} {folder}")
    must(service.configure)


def boot(service: Service) -> None:
    must("mount -t tmpfs -o mode=755 run /run; mkdir -m 1777 /run/lock")
    if service.tmpfiles:
        must(f"systemd-tmpfiles --create {service.tmpfiles}")


@contextmanager
def running(service: Service, messages: Path, *words: str | Path) -> Iterator[int]:
    """Boots, starts `liteshield`, waits until the service serves, and at the end stops it."""
    boot(service)
    with messages.open("w") as file:
        process = subprocess.Popen([COMMAND, *words], stdout=file, stderr=file)
    try:
        wait_until(lambda: process.poll() is not None or shell(f"exec 2>&-; {service.serves}"), "it serves")
        assert process.poll() is None, f"it ended with {process.returncode}"
        yield process.pid
        process.terminate()
        assert process.wait(TIMEOUT) in CLEAN_ENDS, f"it stopped with {process.returncode}"
    finally:
        print(messages.read_text())


@contextmanager
def replaying(service: Service, policy: Path) -> Iterator[int]:
    messages = policy.with_name("replay.txt")
    with running(service, messages, "run", "-p", policy) as main:
        yield main
    assert "liteshield: denied" not in messages.read_text()


def live(service: Service, main: int) -> None:
    if change := service.change:
        must(change.edit)
        must(change.reload, main)
        wait_until(lambda: shell(f"exec 2>&-; {change.has_taken_effect}"), "the change takes effect")
    if log := service.log:
        os.rename(log.file, f"{log.file}.1")
        must(log.reopen, main)
        wait_until(lambda: shell(f"{log.write}; test -s {log.file}"), "the new log is written")
    if service.data:
        must(service.data.store)
    must(service.serves)


def try_service(service: Service, work: Path) -> None:
    policy = work / "policy.yaml"
    isolate(service, work)
    with running(service, work / "recording.txt", "profile", "record", "-o", policy, "--unit", service.unit):
        pass
    linted = subprocess.run([COMMAND, "lint", "--format", "json", policy], stdout=subprocess.PIPE, check=False)
    findings = json.loads(linted.stdout)
    assert tuple(finding["rule"] for finding in findings) == service.findings, findings
    with replaying(service, policy) as main:
        live(service, main)
    with replaying(service, policy):
        if service.data:
            must(service.data.find)


if __name__ == "__main__":
    try_service(SERVICES[sys.argv[1]], Path(sys.argv[2]))
