"""Run Linux programs from a YAML policy, behind a thin host interface.

plan = compile_policy(load_policy("redis.yaml"))
write_bundle(plan, "redis.bundle")

with Sandbox("base") as box:
    print(box.run(["uname", "-a"]).stdout)
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from liteshield.api.blocking import Sandbox
    from liteshield.api.processes import AsyncProcess, Process
    from liteshield.api.running import Completed
    from liteshield.api.sandbox import AsyncSandbox
    from liteshield.bundle import write_bundle
    from liteshield.compiler.plan import Plan
    from liteshield.compiler.planner import compile_policy
    from liteshield.errors import LiteShieldError
    from liteshield.manager.commands.command import Denial
    from liteshield.policy.loader import load_policy
    from liteshield.policy.merging import MergedPolicy
    from liteshield.review.explanation import explain

__all__ = [
    "AsyncProcess",
    "AsyncSandbox",
    "Completed",
    "Denial",
    "LiteShieldError",
    "MergedPolicy",
    "Plan",
    "Process",
    "Sandbox",
    "compile_policy",
    "explain",
    "load_policy",
    "write_bundle",
]

# Imported on first use, so that each command pays only for what it needs.
_MODULES = {
    "AsyncProcess": "api.processes",
    "AsyncSandbox": "api.sandbox",
    "Completed": "api.running",
    "Denial": "manager.commands.command",
    "Process": "api.processes",
    "Sandbox": "api.blocking",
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
