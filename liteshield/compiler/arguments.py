"""Decides exactly which argument conditions can hold together, over all values of the six arguments."""

from collections.abc import Sequence

from liteshield.policy.models import ArgumentCheck, ConditionalSyscall

_MAX_STATES = 4096
_ARGUMENTS = 6


def outcomes(entries: Sequence[ConditionalSyscall]) -> set[int] | None:
    """Every set of `entries` that some call matches, as bits by position. None if there are too many to list."""
    matching = {(1 << len(entries)) - 1}
    for index in range(_ARGUMENTS):
        owned = [(owner, check) for owner, entry in enumerate(entries) for check in entry.args if check.index == index]
        failures = _failures([check for _, check in owned])
        if failures is None or len(matching) * len(failures) > _MAX_STATES * 64:
            return None
        ruled_out = {
            sum({1 << owner for position, (owner, _) in enumerate(owned) if failed >> position & 1})
            for failed in failures
        }
        matching = {still & ~out for still in matching for out in ruled_out}
    return matching


def _failures(checks: Sequence[ArgumentCheck]) -> set[int] | None:
    """Every set of `checks` that one value fails. The value is built from its top bit down, as numbers compare."""

    def having(*operators: str) -> int:
        return sum(1 << position for position, check in enumerate(checks) if check.op in operators)

    fail_below, fail_equal, fail_above = having("eq", "gt", "ge"), having("ne", "lt", "gt"), having("eq", "lt", "le")
    # A state is the checks whose value the bits so far equal, and those that have failed.
    states = {((1 << len(checks)) - 1, 0)}
    for bit in reversed(range(64 if checks else 0)):
        masks = sum((check.mask >> bit & 1) << position for position, check in enumerate(checks))
        values = sum((check.value >> bit & 1) << position for position, check in enumerate(checks))
        states = {
            (equal & ~(seen ^ values), failed | equal & (values & ~seen & fail_below | seen & ~values & fail_above))
            for equal, failed in states
            for seen in (0, masks)
        }
        if len(states) > _MAX_STATES:
            return None
    return {failed | equal & fail_equal for equal, failed in states}
