"""The plan file's records that only the host engine has."""

import struct
from collections.abc import Iterator
from typing import get_args

from liteshield.compiler.host_interface import GUEST
from liteshield.compiler.plan import Plan
from liteshield.compiler.records import Field
from liteshield.policy.host_catalogue import host_catalogue
from liteshield.policy.models import Operator


def host_records(plan: Plan) -> Iterator[tuple[Field, ...]]:
    yield "capabilities", sum(1 << host_catalogue().capabilities[name] for name, _ in plan.capabilities)
    for name, value, origin in plan.sysctls:
        yield "sysctl", name, value, str(origin)
    table = next(process.table for process in plan.filters if process.process == GUEST)
    notifying = {rule.number for rule in table if rule.verdict not in ("allowed", "absent")}
    for rule in table:
        if rule.number in notifying:
            checks = b"".join(
                struct.pack("<IIQQ", check.position, get_args(Operator).index(check.op), check.mask, check.value)
                for check in rule.checks
            )
            yield "rule", rule.number, rule.verdict, checks, rule.cause, rule.hint, rule.error
