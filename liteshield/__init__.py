"""Run Linux programs from a YAML policy, behind a thin host interface.

plan = compile_policy(load_policy("redis.yaml"))
write_bundle(plan, "redis.bundle")
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from liteshield.bundle import write_bundle
    from liteshield.compiler.plan import Plan
    from liteshield.compiler.planner import compile_policy
    from liteshield.errors import LiteShieldError
    from liteshield.policy.loader import load_policy
    from liteshield.policy.merging import MergedPolicy
    from liteshield.review.explanation import explain

__all__ = ["LiteShieldError", "MergedPolicy", "Plan", "compile_policy", "explain", "load_policy", "write_bundle"]

# Imported on first use, so that each command pays only for what it needs.
_MODULES = {
    "LiteShieldError": "errors",
    "MergedPolicy": "policy.merging",
    "Plan": "compiler.plan",
    "compile_policy": "compiler.planner",
    "explain": "review.explanation",
    "load_policy": "policy.loader",
    "write_bundle": "bundle",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
