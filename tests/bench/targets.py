"""What LiteShield's median is expected to reach."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from .platforms.liteshield import LiteShield

RELATIONS = {"below": operator.lt, "at most": operator.le, "at least": operator.ge}


@dataclass(frozen=True)
class Target:
    """A bound on the ratio to the `baseline` column or, without one, on the figure itself."""

    relation: Literal["below", "at most", "at least"]
    bound: float
    baseline: str | None = None

    def observe(self, medians: Mapping[str, float]) -> float | None:
        """Returns the value that the bound applies to, or None if it was not measured."""
        return ratio(medians, self.baseline) if self.baseline else medians.get(LiteShield.name)

    def verdict(self, medians: Mapping[str, float]) -> str:
        observed = self.observe(medians)
        if observed is None:
            return "not measured"
        return "met" if RELATIONS[self.relation](observed, self.bound) else "missed"


def ratio(medians: Mapping[str, float], baseline: str) -> float | None:
    """Returns LiteShield's figure over the baseline's, if that is defined."""
    if LiteShield.name not in medians or not medians.get(baseline):
        return None
    return medians[LiteShield.name] / medians[baseline]
