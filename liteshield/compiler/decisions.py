"""Decides each syscall: allowed, or refused with the cause and the fix that a denial will show."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping

from liteshield.compiler.plan import Condition, Decision, Refusal
from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.catalogue import Syscall, catalogue
from liteshield.policy.host_catalogue import host_catalogue
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.models import SyscallEntry

_MAX_CONDITIONS = 1024
_NEVER_ALLOWED = "no policy can allow {syscall} in the {engine} engine"
_BY_NAME_ON_HOST = "; `engine: host` leaves it to the kernel if syscalls.allow names it"


def decide(policy: MergedPolicy, calls: Iterable[Syscall] | None = None) -> tuple[Decision, ...]:
    """`calls` are the catalogue's as the engine sees them."""
    never = _NEVER_ALLOWED.replace("{engine}", policy.engine)
    # The host engine refuses the usual uses of a call that it guards.
    on_host = host_catalogue().grantable - {guard.call for guard in host_catalogue().guards}
    allowed = _covering_entries(policy.allow)
    blocked = _covering_entries(policy.block)
    conditions = _conditions(policy, allowed)
    decisions = []
    for call in calls or catalogue().syscalls.values():
        allowed_at = policy.allow[allowed[call.name]] if call.name in allowed else None
        own = conditions.get(call.name, [])
        allowed_at = allowed_at or next((check.origin for check in own if check.effect == "allow"), None)
        refusal = None
        if call.name in blocked:
            refusal = _blocked_by_policy(call, blocked[call.name], policy.block[blocked[call.name]], never)
        elif call.kind == "blocked":
            hint = never + _BY_NAME_ON_HOST if call.name in on_host else never
            refusal = Refusal(_as_clause(call.reason), hint, explicit=False, origin=None)
        elif policy.allow_origin and not allowed_at:
            refusal = _left_out(policy.allow_origin, _caveat(call))
        decisions.append(Decision(call, refusal, allowed_at, conditions=() if refusal else tuple(own)))
    kept = [condition for decision in decisions for condition in decision.conditions]
    if len(kept) > _MAX_CONDITIONS:
        hint = "join neighbouring values with lt, gt or a mask"
        raise LiteShieldError(f"over {_MAX_CONDITIONS:,} syscall entries have conditions", hint, kept[-1].origin)
    return tuple(decisions)


def _conditions(policy: MergedPolicy, always_allowed: Mapping[str, str]) -> Mapping[str, list[Condition]]:
    conditions = defaultdict(list)
    for entry, origin in policy.allow.items():
        if not isinstance(entry, str) and entry.name not in always_allowed:
            cause = f"the policy allows it only with other arguments ({origin})"
            hint = "add these arguments, or {syscall} alone, to syscalls.allow"
            conditions[entry.name].append(Condition("allow", entry, cause, hint, origin))
    for entry, origin in policy.block.items():
        if not isinstance(entry, str):
            cause = f"the policy blocks it with these arguments ({origin})"
            hint = "remove that entry for {syscall} from syscalls.block"
            conditions[entry.name].append(Condition("block", entry, cause, hint, origin))
    return conditions


def _covering_entries(entries: Mapping[SyscallEntry, Origin]) -> dict[str, str]:
    """For each syscall, the entry to cite: its own name if that is listed, else the last group that holds it."""
    selectors = [entry for entry in entries if isinstance(entry, str)]
    groups_first = sorted(selectors, key=lambda selector: not selector.startswith("@"))
    return {name: selector for selector in groups_first for name in catalogue().expand(selector)}


def _blocked_by_policy(call: Syscall, selector: str, origin: Origin, never: str) -> Refusal:
    if call.kind == "blocked":
        hint = never
    elif selector == call.name:
        hint = "remove {syscall} from syscalls.block"
    else:
        hint = f'"{selector}" in syscalls.block covers {{syscall}}; block the calls that you mean by name'
    return Refusal(f"the policy blocks it ({origin})", hint, explicit=True, origin=origin)


def _caveat(call: Syscall) -> str:
    """What to know before allowing it."""
    if call.support == "none":
        return ", and it will fail with ENOSYS: the userspace engine does not serve it"
    return ", which lets it start any program in its mounts" if call.name in ("execve", "execveat") else ""


# Hundreds of calls share the three.
@functools.lru_cache(maxsize=3)
def _left_out(origin: Origin, caveat: str) -> Refusal:
    hint = "add {syscall} to syscalls.allow" + caveat
    return Refusal(f"the policy does not allow it ({origin})", hint, explicit=False, origin=origin)


def _as_clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]
