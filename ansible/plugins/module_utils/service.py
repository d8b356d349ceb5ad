"""Starts, stops and asks the systemd service of a composition."""

from __future__ import annotations

import json
from collections import Counter

from .layout import DeploymentError, Layout
from .step import Result, run

_JOURNAL_LINES = 40


def show(layout: Layout, name: str) -> str:
    """One of systemd's properties."""
    return run("systemctl", "show", "--value", f"--property={name}", layout.service).stdout.strip()


def is_active(layout: Layout) -> bool:
    return show(layout, "ActiveState") == "active"


def start(layout: Layout) -> None:
    """Returns once every workload is ready."""
    # A failed release must not use up the next one's starts.
    run("systemctl", "reset-failed", layout.service)
    if (result := run("systemctl", "start", layout.service)).returncode:
        raise failure(layout, "did not start: " + result.stderr.strip().partition("\n")[0])


def stop(layout: Layout) -> None:
    if show(layout, "ActiveState") != "inactive":
        run("systemctl", "stop", layout.service, failure=f"cannot stop {layout.service}")


def remove(layout: Layout) -> None:
    stop(layout)
    run("systemctl", "disable", layout.service)
    run("systemctl", "reset-failed", layout.service)
    layout.unit.unlink(missing_ok=True)
    reload_units()
    layout.link.unlink(missing_ok=True)


def reload_units() -> None:
    run("systemctl", "daemon-reload", failure="systemd does not reload its units")


def workloads(layout: Layout) -> list[Result]:
    """The rows of `compose ps`. There are none if the composition is down."""
    if not (release := layout.current()) or not layout.command(release).exists():
        return []
    result = run(layout.command(release), "compose", "-n", layout.name, "ps", "--format", "json")
    rows: list[Result] = json.loads(result.stdout or "[]")
    return rows


def totals(rows: list[Result], key: str) -> Counter[str]:
    """The sum of one column for each workload."""
    sums: Counter[str] = Counter()
    for row in rows:
        sums[workload_of(row)] += row[key]
    return sums


def workload_of(row: Result) -> str:
    """A release of version 1 has no replicas, so its rows have only a name."""
    return str(row.get("workload", row["name"]))


def failure(layout: Layout, what: str) -> DeploymentError:
    """An error of the current release, with the journal's last lines."""
    run("journalctl", "--sync")
    # Older lines may hold the secrets of releases that are gone, which nothing could mask.
    since = f"--since=@{layout.link.lstat().st_mtime:.6f}"
    journal = run(
        "journalctl", f"--unit={layout.service}", since, f"--lines={_JOURNAL_LINES}", "--output=cat", "--quiet"
    )
    return DeploymentError(f"release {layout.running().number} {what}", journal.stdout)
