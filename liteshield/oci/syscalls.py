"""Narrows a policy's syscalls to those that the bundle's seccomp profile allows too."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from liteshield.compiler.decisions import decide
from liteshield.compiler.plan import Decision
from liteshield.errors import Origin
from liteshield.oci.config import refusal
from liteshield.policy.catalogue import Syscall
from liteshield.policy.document import Node
from liteshield.policy.layer import Layer
from liteshield.policy.merging import MergedPolicy, merge
from liteshield.policy.models import MAX_COMPARISONS, ConditionalSyscall, SyscallEntry
from liteshield.profile.formats import oci
from liteshield.profile.formats.documents import Fields
from liteshield.profile.formats.draft import Draft

_ORIGIN = Origin.named("linux.seccomp")
_KEYS = ("defaultAction", "defaultErrnoRet", "architectures", "syscalls", "flags")
# The guest's filter keeps speculation mitigated and covers all threads, and denials are always reported.
FLAGS = ("SECCOMP_FILTER_FLAG_TSYNC", "SECCOMP_FILTER_FLAG_LOG", "SECCOMP_FILTER_FLAG_SPEC_ALLOW")


def within_profile(policy: MergedPolicy, profile: Mapping[str, Any] | None) -> MergedPolicy:
    if not profile:
        return policy
    draft = _read(profile)
    theirs = merge([Layer.from_settings({"syscalls": draft.policy()["syscalls"]}, _ORIGIN)])
    allow: dict[SyscallEntry, Origin] = {}
    block = dict(policy.block)
    for own, other in zip(decide(policy), decide(theirs), strict=True):
        if own.refusal or (other.refusal and _is_meant_to_fall_back(own.syscall, draft)):
            continue
        entries = [] if other.refusal else list(_common_entries(own, other))
        allow |= dict.fromkeys(entries, _ORIGIN if _allowing(other) else own.allowed_at or _ORIGIN)
        block |= {each.entry: _ORIGIN for each in other.conditions if each.effect == "block"}
        if not entries:
            block[own.syscall.name] = _ORIGIN
    return replace(
        policy,
        allow=allow,
        allow_origin=policy.allow_origin or _ORIGIN,
        block=block,
        on_violation="kill" if theirs.on_violation == "kill" else policy.on_violation,
    )


def _is_meant_to_fall_back(call: Syscall, draft: Draft) -> bool:
    """Engines answer clone3 with ENOSYS so that libraries use clone, whose flags a filter can read.

    A probe that is merely left out of `allow` gets that answer, and is no violation.
    """
    return call.probe and draft.lacks.get(call.name, draft.lacks_the_rest)


def _read(profile: Mapping[str, Any]) -> Draft:
    for key, value in profile.items():
        if key not in _KEYS and value:
            raise refusal(f"linux.seccomp.{key}")
    draft, fields = Draft(_ORIGIN), Fields(Node.of(profile, _ORIGIN), "linux.seccomp")
    for flag in fields.texts("flags"):
        if flag not in FLAGS:
            raise refusal("linux.seccomp.flags", f"it holds {flag}")
    oci.read_profile(fields, draft)
    return draft


def _allowing(decision: Decision) -> list[ConditionalSyscall]:
    return [each.entry for each in decision.conditions if each.effect == "allow"]


def _common_entries(first: Decision, second: Decision) -> Iterator[SyscallEntry]:
    """A pair that needs more checks than an entry holds is left out, which allows less."""
    left, right = _allowing(first), _allowing(second)
    if not left and not right:
        yield first.syscall.name
    elif not left or not right:
        yield from left or right
    for one in left:
        for other in right:
            if len(checks := tuple(dict.fromkeys((*one.args, *other.args)))) <= MAX_COMPARISONS:
                yield one.model_copy(update={"args": checks})
