"""What a rule is. A new one is a function under `@rule` in a module of `rules/`.

The manual shows its summary, followed by its docstring.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from liteshield.compiler.plan import Plan
from liteshield.compiler.tree import Tree
from liteshield.errors import Origin
from liteshield.policy.composition import Metrics
from liteshield.policy.layer import Layer
from liteshield.policy.merging import MergedPolicy

Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Subject:
    """A policy that compiles. `layer` is the linted file itself, and the rest includes what it extends."""

    layer: Layer
    policy: MergedPolicy
    plan: Plan
    tree: Tree
    ceilings: Sequence[Plan]
    workloads: Collection[str] = ()
    """For a workload of a composition, the names of all. Its `layer` is then its part of the file."""
    metrics: Metrics | None = None
    """The composition's, for its first workload only."""


class Problem(NamedTuple):
    message: str
    hint: str
    origin: Origin | None
    source: str | None = None
    """For a problem with a mount, the host's path that it shows, without links."""


Check = Callable[[Subject], Iterable[Problem]]


class Rule(NamedTuple):
    """A `fixed` rule can be neither suppressed nor configured. The linter itself reports those with no `check`."""

    id: str
    severity: Severity
    summary: str
    check: Check | None = None
    fixed: bool = False


class Finding(NamedTuple):
    file: str
    line: int
    column: int
    rule: str
    severity: Severity
    message: str
    hint: str


INVALID = Rule("invalid-policy", "error", "The file cannot be read, or the policy contradicts itself", fixed=True)
BAD_SUPPRESSION = Rule("invalid-suppression", "error", "A suppression names an unknown or protected rule", fixed=True)
EXPIRED = Rule("expired-suppression", "warning", "A suppression is past its last day")
UNUSED = Rule("unused-suppression", "warning", "A suppression silences nothing")

_registered = {each.id: each for each in (INVALID, BAD_SUPPRESSION, EXPIRED, UNUSED)}


def rule(name: str, severity: Severity, summary: str, fixed: bool = False) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        _registered[name] = Rule(name, severity, summary, check, fixed)
        return check

    return register


@functools.cache
def all_rules() -> Mapping[str, Rule]:
    package = importlib.import_module("liteshield.lint.rules")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return dict(sorted(_registered.items()))
