"""Asks `doctor` whether a stored release can run, while the old one still does.

It runs in a copy of the release's unit with the host's drop-ins, so it has the user, the cgroup, the capability and
the restrictions that the workloads will have.
"""

from __future__ import annotations

import errno
import json
import os
import re
import tempfile
from pathlib import Path

from . import service
from .installation import describe
from .layout import PINNED, DeploymentError, Layout, Release
from .step import Result, run

_RUNTIME_UNITS = Path("/run/systemd/system")
# The folders belong to the running service, and systemd would give them to the new release's user.
_CLEARED = (
    *("ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost", "ExecReload", "ExecStop", "ExecStopPost"),
    *("RuntimeDirectory", "StateDirectory", "CacheDirectory", "LogsDirectory"),
)


def rehearse(layout: Layout, release: Release) -> list[str]:
    """Returns the warnings about its workloads, and raises the failures."""
    checks = [check for check in _run_doctor(layout, release) if check["status"] != "ok"]
    rows = service.workloads(layout) if any(check["status"] == "failed" for check in checks) else []
    ports = _held_ports(layout, release, rows) if rows else set()
    checks = [check for check in checks if not _is_held_by(rows, ports, check)]
    failures = [check for check in checks if check["status"] == "failed" and not _is_read_only(layout, check)]
    if failures:
        details = "\n".join(map(describe, failures))
        raise DeploymentError("the host cannot run this release, so the service was not touched", details)
    # A workload's checks start with its name. The stage has warned of the host's.
    return [describe(check) for check in checks if ": " in check["name"]]


def _run_doctor(layout: Layout, release: Release) -> list[Result]:
    with tempfile.TemporaryDirectory(prefix="liteshield.rehearsal-", dir="/run") as name:
        folder = Path(name)
        unit = _RUNTIME_UNITS / f"{folder.name}.service"
        unit.write_bytes(b"\n".join([*_service_sections(layout, release), _overrides(layout, release, folder)]))
        try:
            started = run("systemctl", "start", unit.name)
        finally:
            run("systemctl", "reset-failed", unit.name)
            unit.unlink()
        output, errors = (_read(folder / stream) for stream in ("output", "errors"))
    try:
        checks: list[Result] = json.loads(output)["checks"]
    except ValueError:
        message = "`liteshield doctor` does not run under the release's unit, so the service was not touched"
        raise DeploymentError(message, errors + started.stderr) from None
    return checks


def _service_sections(layout: Layout, release: Release) -> list[bytes]:
    """Not [Unit], whose dependencies could start or stop other services."""
    files = [release.path / "unit", *sorted(layout.drop_ins.glob("*.conf"))]
    sections = (section for file in files for section in re.split(rb"(?m)^(?=\[)", file.read_bytes()))
    return [section for section in sections if section.startswith(b"[Service]")]


def _overrides(layout: Layout, release: Release, folder: Path) -> bytes:
    lines = [
        *(f"{key}=" for key in _CLEARED),
        *("Type=oneshot", "Restart=no", "RemainAfterExit=no"),
        *(f"StandardOutput=file:{folder}/output", f"StandardError=file:{folder}/errors"),
        f"ExecStart=-{layout.command(release)} doctor --format=json -p {release.path / PINNED}",
    ]
    return "\n".join([*lines, ""]).encode()


def _read(file: Path) -> str:
    return file.read_text("utf-8", "replace") if file.exists() else ""


def _held_ports(layout: Layout, new: Release, rows: list[Result]) -> set[str]:
    """The metrics may be any older release's, because a failed update leaves the previous definitions running."""
    metrics = {old.record().get("metrics", "").rpartition(":")[2] for old in layout.releases() if old != new}
    return metrics | {port.split(":")[-2] for row in rows for port in row["ports"]}


def _is_held_by(rows: list[Result], ports: set[str], check: Result) -> bool:
    """Whether the check only found a port or a tap that the running release will hand over."""
    kind, _, subject = check["name"].partition(": ")[2].partition(" ")
    if kind == "port" and check["detail"] == os.strerror(errno.EADDRINUSE):
        return subject.rpartition(":")[2].partition("/")[0] in ports
    return bool(rows) and kind == "tap" and check["detail"] == os.strerror(errno.EBUSY)


def _is_read_only(layout: Layout, check: Result) -> bool:
    """An audit's proposal may mount a file of the release for writing. That starts, and only the writes fail."""
    homes = (f"{layout.home}/", f"{layout.home.resolve()}/")
    return bool(check["detail"].startswith(homes) and check["detail"].endswith(" is not writable"))
