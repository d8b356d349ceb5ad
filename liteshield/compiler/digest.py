"""Names what a plan enforces with a hash, by which events are matched to a policy and a reload sees a change.

Every field of every record counts, a new one too, unless `LEFT_OUT` names it.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Mapping

from pydantic import BaseModel

from liteshield.compiler.host.planner import with_host_filters
from liteshield.compiler.plan import CallRule, Condition, Decision, PeerSocket, Plan, Refusal
from liteshield.errors import Origin
from liteshield.policy.catalogue import HostRule, Operation, Syscall
from liteshield.policy.models import SecretWord

LEFT_OUT: Mapping[type, tuple[str, ...]] = {
    # The environment may hold secrets that events must not. The workload's name is made from the command. Watching
    # files only adds reports.
    Plan: ("environment", "workload", "watches_files", "digest"),
    # It differs from one run to the next.
    PeerSocket: ("directory",),
    # The rest is only ever printed, like every origin.
    CallRule: ("cause", "hint"),
    Condition: ("cause", "hint"),
    Decision: ("advisory",),
    HostRule: ("why",),
    Refusal: ("cause", "hint"),
    Syscall: ("note", "reason"),
}


def policy_digest(plan: Plan) -> str:
    """Of the command, which is what is confined, it takes only the names of the secrets that are passed in it."""
    passed = {word.secret for word in plan.command if isinstance(word, SecretWord)}
    plan = dataclasses.replace(plan, command=tuple(sorted(passed)))
    if plan.engine == "host" and plan.watches_files:
        plan = with_host_filters(dataclasses.replace(plan, watches_files=False))
    return hashlib.sha256(canonical(plan).encode()).hexdigest()


def canonical(value: object) -> str:
    """Text that is equal for two parts of plans only if they differ in nothing but origins and `LEFT_OUT`."""
    if value is None or isinstance(value, Origin):
        return "None"
    if isinstance(value, (str, bytes, int, float)):
        return ascii(value)
    if isinstance(value, (Syscall, HostRule, Operation)):
        return _from_catalogue(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return _record(value, value._fields)
    if isinstance(value, (tuple, list)):
        return f"[{','.join(map(canonical, value))}]"
    if isinstance(value, (set, frozenset, Mapping)):
        items = value.items() if isinstance(value, Mapping) else value
        return f"{{{','.join(sorted(map(canonical, items)))}}}"
    if isinstance(value, BaseModel):
        return _record(value, type(value).model_fields)
    if dataclasses.is_dataclass(value):
        return _record(value, (field.name for field in dataclasses.fields(value)))
    raise TypeError(f"a plan holds a {type(value).__name__}, which has no canonical form")


def _record(value: object, names: Iterable[str]) -> str:
    """The type counts too: a UDP port has the fields of a TCP port."""
    left_out = LEFT_OUT.get(type(value), ())
    fields = [f"{name}={canonical(getattr(value, name))}" for name in names if name not in left_out]
    return f"{type(value).__name__}({','.join(fields)})"


# They are most of a plan, and the same for all workloads of a composition.
@functools.lru_cache(maxsize=4096)
def _from_catalogue(entry: Syscall | HostRule | Operation) -> str:
    return _record(entry, entry._fields)
