"""For --systemd-cgroup: a scope unit, which systemd delegates to the container and removes once it is empty."""

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from liteshield.errors import LiteShieldError, failing_as, quoted
from liteshield.oci.cgroup import Cgroup

_PATH = r"(?P<slice>(?:[\w.-]+\.slice)?):(?P<prefix>[\w.-]*):(?P<name>[\w.+-]+)"
# systemd rewrites the limits of a unit's own cgroup whenever it reloads.
_LEAF = "container"


@contextlib.contextmanager
def held_scope(stated: str) -> Iterator[Cgroup]:
    """A placeholder keeps the scope from ending until the container's processes are in it."""
    if not (path := re.fullmatch(_PATH, stated, re.ASCII)):
        raise LiteShieldError(
            f"linux.cgroupsPath is {quoted(stated)}", "with --systemd-cgroup, write SLICE:PREFIX:NAME"
        )
    unit = "-".join(filter(None, (path["prefix"], path["name"]))).replace("+", "_") + ".scope"
    # Rootless Podman's root is not the system's.
    manager = "--system" if os.access("/run/systemd/system", os.W_OK) else "--user"
    words = ["systemd-run", manager, "--scope", "--quiet", "--collect", "--property=Delegate=yes", f"--unit={unit}"]
    words += [f"--slice={path['slice']}"] if path["slice"] else []
    with failing_as("cannot honour --systemd-cgroup: cannot run systemd-run"):
        placeholder = subprocess.Popen(
            [*words, "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
        )
    with placeholder:
        try:
            yield _settle(placeholder, unit)
        finally:
            placeholder.kill()


def _settle(placeholder: "subprocess.Popen[bytes]", unit: str) -> Cgroup:
    assert placeholder.stdin
    assert placeholder.stdout
    assert placeholder.stderr
    with contextlib.suppress(BrokenPipeError):
        placeholder.stdin.write(b"\n")
    if not placeholder.stdout.read(1):
        reason = placeholder.stderr.read().decode(errors="replace").strip()
        raise LiteShieldError(f"cannot honour --systemd-cgroup: {reason}", "use the cgroup manager cgroupfs")
    listed = Path(f"/proc/{placeholder.pid}/cgroup").read_text()
    if not (found := re.search(rf"(?m)^[0-9]+:[^:]*:(/.*{re.escape(unit)})$", listed)):
        raise LiteShieldError(f"cannot honour --systemd-cgroup: systemd has made no cgroup for {unit}")
    cgroup = Cgroup.named(f"{found[1]}/{_LEAF}")
    cgroup.make_room(placeholder.pid)
    return cgroup
