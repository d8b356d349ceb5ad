"""Compares limits. One that is absent permits any amount."""

from collections.abc import Iterator

from liteshield.compiler.plan import Plan
from liteshield.review.compare.change import Gain


def resource_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    for before in old.limits:
        after = new.limit(before.name)
        if after is None:
            yield Gain(f"resources.{before.name}", f"no `{before.name}` limit, in place of {before}")
        elif after.amount > before.amount:
            yield Gain(f"resources.{before.name}", f"{after}, in place of {before}", after.origin)
