"""Compares two plans by what they permit. `profile diff` and `--ceiling` both use it."""

from liteshield.review.compare.change import Change
from liteshield.review.compare.keys import compare, excess

__all__ = ["Change", "compare", "excess"]
