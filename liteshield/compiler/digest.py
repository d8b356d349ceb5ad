"""Names what a plan enforces with a hash, by which events are matched to a policy and a reload sees a change.

Every field of every record counts, a new one too, unless `LEFT_OUT` names it.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping
from types import NoneType
from typing import Any

from pydantic import BaseModel

from liteshield.compiler.host.planner import with_host_filters
from liteshield.compiler.plan import CallRule, Condition, Decision, Filter, Mount, PeerSocket, Plan, Refusal
from liteshield.errors import Origin
from liteshield.policy.catalogue import HostRule, Operation, Syscall
from liteshield.policy.models import SecretWord

LEFT_OUT: Mapping[type, tuple[str, ...]] = {
    # The environment may hold secrets that events must not. The workload's name is made from the command. Watching
    # files only adds reports, and being quiet only prints fewer. Passed descriptors are, like the standard streams,
    # no part of a policy.
    Plan: ("environment", "workload", "watches_files", "is_quiet", "passed", "digest"),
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

# They are most of a plan, and mostly the same for all workloads of a composition.
_RECURRING = (Decision, Filter, HostRule, Mount, Operation, Refusal, Syscall)

_Spelling = Callable[[Any], str]


def policy_digest(plan: Plan) -> str:
    """Of the command, which is what is confined, it takes only the names of the secrets that are passed in it."""
    passed = {word.secret for word in plan.command if isinstance(word, SecretWord)}
    plan = dataclasses.replace(plan, command=tuple(sorted(passed)))
    if plan.engine == "host" and plan.watches_files:
        plan = with_host_filters(dataclasses.replace(plan, watches_files=False))
    return hashlib.sha256(canonical(plan).encode()).hexdigest()


def canonical(value: object) -> str:
    """Text that is equal for two parts of plans only if they differ in nothing but origins and `LEFT_OUT`."""
    return _SPELLINGS[type(value)](value)


class _Spellings(dict[type, _Spelling]):
    """How each type is spelt is worked out once, because a plan has thousands of values of a few dozen types."""

    def __missing__(self, kind: type) -> _Spelling:
        spelling = _spelling_of(kind)
        self[kind] = functools.lru_cache(maxsize=4096)(spelling) if kind in _RECURRING else spelling
        return self[kind]


_SPELLINGS = _Spellings()


def _spelling_of(kind: type) -> _Spelling:
    if kind in (NoneType, Origin):
        return lambda _: "None"
    if issubclass(kind, (str, bytes, int, float)):
        return ascii
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return _record(kind, kind._fields)
    if issubclass(kind, (tuple, list)):
        return lambda items: f"[{','.join(map(canonical, items))}]"
    if issubclass(kind, (set, frozenset)):
        return _unordered
    if issubclass(kind, Mapping):
        return lambda mapping: _unordered(mapping.items())
    if issubclass(kind, BaseModel):
        return _record(kind, kind.model_fields)
    if dataclasses.is_dataclass(kind):
        return _record(kind, (field.name for field in dataclasses.fields(kind)))
    raise TypeError(f"a plan holds a {kind.__name__}, which has no canonical form")


def _unordered(items: Iterable[object]) -> str:
    return f"{{{','.join(sorted(map(canonical, items)))}}}"


def _record(kind: type, names: Iterable[str]) -> _Spelling:
    """The type counts too: a UDP port has the fields of a TCP port."""
    counted = [name for name in names if name not in LEFT_OUT.get(kind, ())]
    form = f"{kind.__name__}({','.join(f'{name}=%s' for name in counted)})"
    return lambda record: form % tuple([canonical(getattr(record, name)) for name in counted])
