"""Has the launcher start a sandbox that runs nothing, and takes its message and hint for the result."""

import contextlib
import os
import re

from liteshield.compiler.plan import Plan
from liteshield.compiler.plan_file import encode_plan
from liteshield.compiler.planner import compile_policy
from liteshield.doctor.check import Check
from liteshield.errors import LiteShieldError, Origin
from liteshield.manager.child import Child, Streams
from liteshield.policy.document import Plain
from liteshield.policy.layer import Layer
from liteshield.policy.merging import merge
from liteshield.system import kernel
from liteshield.system.process import is_ready

_PATIENCE = 30.0
_MESSAGE = r"liteshield: \w+: (?P<limit>cannot enforce .*?\): )?(?P<cause>.*)(?:\n  hint: (?P<hint>.*))?"
_STARTED = (124, 127)
"""It timed out or found no program, so it had been set up."""


def empty_plan(with_proc: bool = False, engine: str = "userspace") -> Plan:
    mounts: Plain = [{"path": "/proc", "type": "proc"}] if with_proc else []
    settings: dict[str, Plain] = {"command": ["/nothing"], "engine": engine, "filesystem": mounts}
    layer = Layer.from_settings(settings, Origin.named("a trial"))
    return compile_policy(merge([layer]))


def try_plan(name: str, plan: Plan) -> Check:
    try:
        status, text = _launch(plan)
    except LiteShieldError as error:
        return Check(name, "failed", error.message, error.hint)
    except OSError as error:
        return Check(name, "failed", f"cannot start a trial sandbox: {error.strerror}", "fix the other checks first")
    if status in _STARTED:
        return Check(name, "ok")
    if found := re.search(_MESSAGE, text):
        return Check(name, "failed", found["cause"], found["hint"] or "")
    return Check(name, "failed", "a trial sandbox did not start")


def refused_limit(plan: Plan) -> tuple[str, str] | None:
    """The cause and the hint, if the launcher cannot enforce a limit of the plan. Any other failure gives None."""
    with contextlib.suppress(LiteShieldError, OSError):
        found = re.search(_MESSAGE, _launch(plan)[1])
        if found and found["limit"]:
            return found["cause"], found["hint"] or ""
    return None


def _launch(plan: Plan) -> tuple[int, str]:
    with open(kernel.memfd_create("liteshield-trial"), "r+b") as messages, open(os.devnull, "r+b") as null:
        streams = Streams(null.fileno(), null.fileno(), messages.fileno())
        environment = {name: value for name, value in os.environb.items() if name == b"LITESHIELD_LANDLOCK_ABI"}
        child = Child(encode_plan(plan), streams, environment, ())
        is_ready(child.exit_fd, _PATIENCE)
        status = child.close()
        messages.seek(0)
        return status, messages.read().decode(errors="replace")
