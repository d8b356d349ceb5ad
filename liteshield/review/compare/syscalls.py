"""Compares syscalls one by one, so groups, names and conditions that mean the same are equal."""

from collections import defaultdict
from collections.abc import Iterator

from liteshield.compiler.arguments import outcomes
from liteshield.compiler.plan import Condition, Decision, Plan
from liteshield.errors import Origin
from liteshield.review.compare.change import Gain


def syscall_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    names: defaultdict[tuple[str, str, Origin | None, bool], list[str]] = defaultdict(list)
    for before, after in zip(old.decisions, new.decisions, strict=True):
        name = after.syscall.name
        key = "syscalls.block" if _blocked(before) else "syscalls.allow"
        if _permitted(after) and not _permitted(before):
            names[key, "{}", after.allowed_at, False].append(name)
        elif _permitted(after) and _more_arguments(before, after):
            names[key, "{} with further arguments", after.allowed_at, False].append(name)
        elif after.syscall.kind == "blocked" and _blocked(before) and not _blocked(after) and not _permitted(after):
            names[key, "{} outside syscalls.block, where only the engine refuses it", None, True].append(name)
    for (key, wording, origin, latent), found in names.items():
        yield Gain(key, "calling " + wording.format(", ".join(sorted(found))), origin, latent)


def _blocked(decision: Decision) -> bool:
    if decision.refusal:
        return decision.refusal.explicit
    return any(condition.effect == "block" for condition in decision.conditions)


def _permitted(decision: Decision) -> bool:
    """By the policy. Naming a call that this engine refuses counts, because the engine is not the policy's word."""
    return not decision.refusal or (decision.allowed_at is not None and not decision.refusal.explicit)


def _more_arguments(before: Decision, after: Decision) -> bool:
    if {each[:2] for each in before.conditions} == {each[:2] for each in after.conditions}:
        return False
    possible = outcomes([condition.entry for condition in (*before.conditions, *after.conditions)])
    if possible is None:
        return True
    old_bits = _bits(before.conditions, 0)
    new_bits = _bits(after.conditions, len(before.conditions))
    return any(_passes(matched, *new_bits) and not _passes(matched, *old_bits) for matched in possible)


def _bits(conditions: tuple[Condition, ...], start: int) -> tuple[int, int]:
    allow = sum(1 << position for position, each in enumerate(conditions, start) if each.effect == "allow")
    return allow, ((1 << len(conditions)) - 1 << start) - allow


def _passes(matched: int, allow: int, block: int) -> bool:
    return not matched & block and (not allow or bool(matched & allow))
