"""Comparisons of syscall arguments, and their rewriting into the rules that libseccomp takes.

libseccomp has no "unless", takes one comparison per argument in a rule, and has masks only for equality. Any
comparison is a union of bit patterns, though, and patterns intersect into patterns.
"""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from liteshield.policy.catalogue import ALL_BITS
from liteshield.policy.models import Operator

INT_BITS = 0xFFFFFFFF
"""The kernel ignores the upper half of an `int`, so a check that blocks a value must ignore it too."""

MAX_RULES = 512
_OPPOSITES: dict[Operator, Operator] = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}


class Check(NamedTuple):
    argument: int
    op: Operator
    value: int
    mask: int = ALL_BITS

    @property
    def opposite(self) -> "Check":
        return self._replace(op=_OPPOSITES[self.op])

    def holds(self, argument: int) -> bool:
        return bool(getattr(operator, self.op)(argument & self.mask, self.value))


Rule = tuple[Check, ...]
"""Checks that must all hold."""


class TooManyRulesError(Exception):
    pass


def none_of(argument: int, values: Iterable[int], mask: int = INT_BITS) -> list[Rule]:
    """Rules that together match whatever is not among `values`."""
    edges = [-1, *sorted(set(values)), mask + 1]
    rules = []
    for low, high in itertools.pairwise(edges):
        above = [Check(argument, "gt", low, mask)] if low >= 0 else []
        below = [Check(argument, "lt", high, mask)] if high <= mask else []
        if high - low > 1:
            rules.append((*above, *below))
    return rules


def seccomp_rules(allowed: Sequence[Rule], blocked: Sequence[Rule]) -> list[Rule]:
    """Rules for libseccomp that match when one of `allowed` does and none of `blocked`."""
    rules = [simple for rule in allowed for simple in _simplified(rule)]
    for block in blocked:
        narrowed = ((*rule, check.opposite) for rule in rules for check in block)
        rules = _without_redundant(simple for rule in narrowed for simple in _simplified(rule))
    return _bounded(rules)


def _bounded(rules: Iterable[Rule], limit: int = MAX_RULES) -> list[Rule]:
    distinct: dict[Rule, None] = {}
    for rule in rules:
        distinct[rule] = None
        if len(distinct) > limit:
            raise TooManyRulesError
    return list(distinct)


def _without_redundant(rules: Iterable[Rule]) -> list[Rule]:
    kept: list[Rule] = []
    for rule in sorted(_bounded(rules, 16 * MAX_RULES), key=lambda rule: sum(c.mask.bit_count() for c in rule)):
        if not any(all(any(_implies(own, check) for own in rule) for check in other) for other in kept):
            kept.append(rule)
        if len(kept) > MAX_RULES:
            raise TooManyRulesError
    return kept


def _implies(strong: Check, weak: Check) -> bool:
    if strong.argument == weak.argument and strong.op == weak.op == "eq":
        return not weak.mask & ~strong.mask and strong.value & weak.mask == weak.value
    return strong == weak


def _simplified(rule: Rule) -> Iterator[Rule]:
    arguments = sorted({check.argument for check in rule})
    choices = [_one_check_each({check for check in rule if check.argument == argument}) for argument in arguments]
    if math.prod(map(len, choices)) > 16 * MAX_RULES:
        raise TooManyRulesError
    return (tuple(check for check in choice if check.mask) for choice in itertools.product(*choices))


def _one_check_each(checks: set[Check]) -> list[Check]:
    """Alternatives that together mean all of `checks`, which are about one argument."""
    first = min(checks)
    if len(checks) == 1 and first.mask == ALL_BITS:
        return [first]
    patterns = [Check(first.argument, "eq", 0, 0)]
    for check in sorted(checks):
        patterns = [
            known._replace(value=known.value | value, mask=known.mask | mask)
            for known in patterns
            for mask, value in _patterns(check)
            if not (known.value ^ value) & known.mask & mask
        ]
        patterns = [rule[0] for rule in _without_redundant((pattern,) for pattern in patterns)]
    return patterns


def _patterns(check: Check) -> Iterator[tuple[int, int]]:
    """The masks and values of which one matches exactly when `check` holds."""
    _, op, value, mask = check
    if op in ("eq", "le", "ge") and not value & ~mask:
        yield mask, value
    for bit in (1 << shift for shift in range(64)):
        # The highest bit in which the two differ decides their order.
        considered = bit if op == "ne" else ALL_BITS & -bit
        differing = (value ^ bit) & considered
        if op in ("ne", *(("lt", "le") if value & bit else ("gt", "ge"))) and not differing & ~mask:
            yield mask & considered, differing
