"""Decides each syscall: allowed, or refused with the cause and the fix that a denial will show."""

from collections.abc import Mapping

from liteshield.compiler.plan import Decision, Refusal
from liteshield.errors import Origin
from liteshield.policy.catalogue import Syscall, catalogue
from liteshield.policy.merging import MergedPolicy

_NEVER_ALLOWED = "no policy can allow {syscall} in the userspace engine"


def decide(policy: MergedPolicy) -> tuple[Decision, ...]:
    allowed = _covering_entries(policy.allow)
    blocked = _covering_entries(policy.block)
    decisions = []
    for call in catalogue().syscalls.values():
        allowed_at = policy.allow[allowed[call.name]] if call.name in allowed else None
        refusal = None
        if call.name in blocked:
            refusal = _blocked_by_policy(call, blocked[call.name], policy.block[blocked[call.name]])
        elif call.kind == "blocked":
            refusal = Refusal(_as_clause(call.reason), _NEVER_ALLOWED, explicit=False, origin=None)
        elif policy.allow_origin and not allowed_at:
            refusal = _left_out(call, policy.allow_origin)
        decisions.append(Decision(call, refusal, allowed_at))
    return tuple(decisions)


def _covering_entries(selectors: Mapping[str, Origin]) -> dict[str, str]:
    """For each syscall, the entry to cite: its own name if that is listed, else the last group that holds it."""
    groups_first = sorted(selectors, key=lambda selector: not selector.startswith("@"))
    return {name: selector for selector in groups_first for name in catalogue().expand(selector)}


def _blocked_by_policy(call: Syscall, selector: str, origin: Origin) -> Refusal:
    if call.kind == "blocked":
        hint = _NEVER_ALLOWED
    elif selector == call.name:
        hint = "remove {syscall} from syscalls.block"
    else:
        hint = f'"{selector}" in syscalls.block covers {{syscall}}; block the calls that you mean by name'
    return Refusal(f"the policy blocks it ({origin})", hint, explicit=True, origin=origin)


def _left_out(call: Syscall, origin: Origin) -> Refusal:
    hint = "add {syscall} to syscalls.allow"
    if call.support == "none":
        hint += ", and it will fail with ENOSYS: the userspace engine does not serve it"
    return Refusal(f"the policy does not allow it ({origin})", hint, explicit=False, origin=origin)


def _as_clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]
