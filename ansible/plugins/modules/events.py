import collections
import hashlib
import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from ..module_utils.layout import DeploymentError
from ..module_utils.step import Result, Step, perform

DOCUMENTATION = """
module: events
short_description: Read the events of an audit
description: [It returns each distinct event once with its count.]
author: The LiteShield project
extends_documentation_fragment: liteshield.fleet.composition
"""

_FIELDS = ("workload", "kind", "target", "call")
_LONGEST_LINE = 1 << 16
_MOST_EVENTS = 10_000


def events(step: Step) -> Result:
    layout, record = step.layout, step.layout.running().record()
    if record["mode"] != "audit" and not layout.audit.exists():
        raise DeploymentError(f"{layout.name} has not been audited here; deploy it with liteshield_mode=audit")
    counts: collections.Counter[tuple[str, ...]] = collections.Counter()
    skipped = 0
    for line in _lines(layout.audit):
        key, count = _parse(line)
        if key and (key in counts or len(counts) < _MOST_EVENTS):
            counts[key] += count
        else:
            skipped += 1
    if skipped:
        step.warn(f"{layout.audit}: skipped {skipped} lines that are damaged or beyond {_MOST_EVENTS} distinct events")
    found = [dict(zip(_FIELDS, key, strict=True), count=count) for key, count in sorted(counts.items())]
    public = [event for event in found if step.mask(event["target"]) == event["target"]]
    if len(public) < len(found):
        step.warn(f"{layout.audit}: skipped {len(found) - len(public)} events whose target holds a secret")
    workloads = json.dumps(step.mask(record["workloads"]), sort_keys=True).encode()
    return {"changed": False, "events": public, "workloads_digest": hashlib.sha256(workloads).hexdigest()}


def _lines(path: Path) -> Iterator[bytes]:
    """The service's user owns the folder, so only a regular file is read."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return
    with open(descriptor, "rb") as file:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise DeploymentError(f"{path} is not a regular file")
        yield from iter(lambda: file.readline(_LONGEST_LINE), b"")


def _parse(line: bytes) -> tuple[tuple[str, ...], int]:
    try:
        event = json.loads(line)
        key = tuple(str(event[field]) for field in _FIELDS)
        # Neither a policy nor a module's result can hold a name that is not UTF-8.
        "".join(key).encode()
        return key, int(event["count"])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return (), 0


if __name__ == "__main__":
    perform(events)
