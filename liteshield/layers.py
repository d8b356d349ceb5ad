"""What confines a sandbox of the userspace engine on this host.

The launcher finds that out, because AppArmor may grant it what it refuses to Python.
"""

import functools
import json
import re
import subprocess
from contextlib import suppress

from liteshield import resources
from liteshield.errors import LiteShieldError, failing_as


@functools.cache
def host_layers() -> tuple[str, ...]:
    """Of "seccomp", "namespaces" and "landlock". Raises `LiteShieldError`, with the fix, if they are too few."""
    launcher = resources.native("launcher")
    with failing_as(f"cannot start {launcher}", "reinstall LiteShield"):
        answer = subprocess.run(
            [launcher, "--layers"], stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False
        )
    if answer.returncode == 0:
        return tuple(json.loads(answer.stdout))
    found = re.search(r"liteshield: error: (.*)(?:\n  hint: (.*))?", answer.stderr)
    if not found:
        raise LiteShieldError("a trial sandbox did not start", "run `liteshield doctor`")
    raise LiteShieldError(found[1], found[2] or "")


def lacks_namespaces() -> bool:
    """Whether sandboxes run without them. Where none can run at all, the launcher says why when it is started."""
    with suppress(LiteShieldError):
        return "namespaces" not in host_layers()
    return False
