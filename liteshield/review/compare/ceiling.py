"""Stops a launch that would permit more than a ceiling does."""

from liteshield.compiler.plan import Plan
from liteshield.errors import LiteShieldError
from liteshield.review.compare.keys import excess

_MAX_REPORTED = 10


def enforce_ceiling(plan: Plan, ceiling: Plan) -> None:
    if plan.audit:
        hint = "audit without --ceiling, then check the merged policy with `lint --ceiling`"
        raise LiteShieldError("an audit lets writes and egress go ahead, so it cannot keep to a ceiling", hint)
    errors = [
        LiteShieldError(
            f"the ceiling does not permit {change.what}",
            f"narrow {change.key}, or have the ceiling raised",
            change.origin,
        )
        for change in excess(plan, ceiling)[:_MAX_REPORTED]
    ]
    if errors:
        raise LiteShieldError.together(errors)
