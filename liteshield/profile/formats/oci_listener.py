"""An OCI seccomp profile that sends a container's socket calls to `liteshield switch`."""

import errno
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from liteshield.compiler.host.network import LISTENER_METADATA, SWITCHED_CALLS
from liteshield.compiler.plan import Plan
from liteshield.policy.host_catalogue import Guard, host_catalogue
from liteshield.profile.formats import oci
from liteshield.profile.formats.checks import INT_BITS, Check, Rule, none_of
from liteshield.profile.formats.notes import Notes


def write(plan: Plan, notes: Notes, listener: str) -> str:
    profile = oci.profile_of(plan, notes, _harmless_arguments())
    entries = [entry for exported in profile["syscalls"] for entry in _with_notifications(exported) if entry["names"]]
    # No filter can see its flags. Libraries fall back to clone.
    entries.append({"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno.ENOSYS})
    profile |= {"listenerPath": listener, "listenerMetadata": LISTENER_METADATA, "syscalls": entries}
    return json.dumps(profile, indent=2) + "\n"


def _harmless_arguments() -> dict[str, list[Rule]]:
    """For each call that could aim a socket of the host elsewhere, the arguments with which it cannot."""
    guards = defaultdict(list)
    for guard in host_catalogue().guards:
        if guard.needs == "switch":
            guards[guard.call].append(guard)
    return {call: list(_passing(own)) for call, own in guards.items()}


def _passing(guards: Sequence[Guard]) -> Iterator[Rule]:
    """Where a call has several guards, each is for its own values of one other argument."""
    covered: defaultdict[int, list[int]] = defaultdict(list)
    for guard in guards:
        rules: list[Rule] = [(Check(guard.position, "eq", value, guard.mask),) for value in guard.values]
        if not guard.values_pass:
            rules = [tuple(check.opposite for (check,) in rules)]
        for position, values in guard.when:
            rules = [(Check(position, "eq", value, INT_BITS), *rule) for value in values for rule in rules]
            covered[position] += values
        yield from rules
    for position, known in covered.items():
        yield from none_of(position, known)


def _with_notifications(entry: dict[str, Any]) -> list[dict[str, Any]]:
    names = [name for name in entry["names"] if name != "clone3"]
    notified = [name for name in names if name in SWITCHED_CALLS and entry["action"] == "SCMP_ACT_ALLOW"]
    return [
        entry | {"names": [name for name in names if name not in notified]},
        entry | {"names": notified, "action": "SCMP_ACT_NOTIFY"},
    ]
