"""Replaces this process with the launcher, so that no Python stays behind a sandbox."""

import fcntl
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NoReturn

from liteshield import launcher_exec, resources
from liteshield.compiler.launching import with_report
from liteshield.compiler.plan import Plan
from liteshield.compiler.plan_file import encode_plan, encode_records
from liteshield.compiler.record_table import record
from liteshield.errors import LiteShieldError, failing_as
from liteshield.host_user import find_host_user
from liteshield.writable import refuse_planted_links


def with_options(plan: Plan, report: str | None, host_user: str | None, to_launch: bool = True) -> Plan:
    """Adds --report and --host-user, for a launch from this process or else for a bundle."""
    if report is not None and os.path.basename(report) in ("", ".", ".."):
        raise LiteShieldError(f'cannot write the report to "{report}"', "give --report the name of a file")
    if host_user is not None:
        plan = replace(plan, host_user=find_host_user(host_user, to_launch))
    return plan if report is None else with_report(plan, report)


@contextmanager
def reporting_failure(report: str | None) -> Iterator[dict[str, str]]:
    """Writes the report if the launcher is never reached, so that an earlier run's is not taken for this one's.

    The block adds the policy's writers to what it is given, as soon as it knows them.
    """
    writers: dict[str, str] = {}
    try:
        yield writers
    except LiteShieldError:
        if report and not os.path.islink(report) and (os.path.isfile(report) or not os.path.exists(report)):
            import json

            from liteshield.policy.writer import write_file

            usage = {"cpu_seconds": 0.0, "peak_memory_bytes": 0, "limits_reached": [], "violations": []}
            with suppress(LiteShieldError):
                refuse_planted_links([(report, None)], writers)
                write_file(report, json.dumps({"version": 1, "exit": 125, "reason": "error", **usage}) + "\n")
        raise


def encode_launch(plan: Plan, events: str | None) -> bytes:
    """`events` names the file to which the launcher appends them."""
    records = [] if events is None else [record("events_file", events_path=os.fsencode(events))]
    return encode_plan(plan) + encode_records(records)


def launch(
    plan: Plan,
    environment: Mapping[bytes, bytes],
    events: str | None = None,
    keep: Callable[[str, bytes], None] | None = None,
) -> NoReturn:
    """Executes the launcher on `plan`. `environment` is the launcher's own; the workload's is in the plan.

    `keep` is shown the launcher's path and the encoded plan.
    """
    if not plan.command:
        raise LiteShieldError("there is no command to run", "give one after --, or set `command` in the policy")
    encoded = encode_launch(plan, events)
    launcher = str(resources.native("launcher"))
    if keep:
        keep(launcher, encoded)
    with failing_as(f"cannot start {launcher}", "run `liteshield doctor`"):
        launcher_exec.execute(launcher, encoded, environment)


def open_events(path: str) -> int:
    """For a command that stays, and writes them itself or hands the descriptor on."""
    hint = "give --events a file in a folder that exists and is writable"
    with (
        failing_as(f"cannot write {path}", hint),
        open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOCTTY, 0o666), "wb") as file,
    ):
        # Never in the place of a standard stream that the caller left closed.
        return fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3)
