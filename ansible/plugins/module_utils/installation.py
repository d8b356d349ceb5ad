"""Installs LiteShield into a virtual environment that can be moved, and asks it about the host."""

import json
import os
import pwd
import sys
from pathlib import Path

from .layout import DeploymentError
from .step import run


def install(wheels: Path, target: Path) -> None:
    """`wheels` holds `wheel/`, and `wheelhouse/` if the user supplied one."""
    run(sys.executable, "-m", "venv", target, failure="cannot make a virtual environment; install python3-venv")
    house = wheels / "wheelhouse"
    index: tuple[str | Path, ...] = ("--no-index", "--find-links", house) if house.exists() else ()
    remedy = (
        "liteshield_wheelhouse must fit the host's Python" if index else "set liteshield_wheelhouse if it is offline"
    )
    pip = (target / "bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check", "--no-cache-dir", "--no-input")
    # A wheelhouse that was filled without the gateway's libraries still serves every policy without `network.http`.
    extra = "[gateway]" if not index or any(house.glob("h11-*")) else ""
    wanted = [f"{wheel}{extra}" for wheel in (wheels / "wheel").iterdir()]
    # No host compiles anything, or runs a package's build as root.
    install = (*pip, "install", "--only-binary=:all:")
    run(*install, *index, *wanted, failure=f"the host cannot install the wheel; {remedy}")


def move(source: Path, target: Path) -> None:
    """Only the scripts' first lines name the environment's folder."""
    for script in (source / "bin").iterdir():
        content = script.read_bytes() if script.is_file() and not script.is_symlink() else b""
        if content and not content.startswith(b"\x7fELF"):
            script.write_bytes(content.replace(os.fsencode(source), os.fsencode(target)))
    source.rename(target)


def examine(command: Path, user: pwd.struct_passwd) -> list[str]:
    """Runs `doctor` as `user`. Returns its warnings, and raises its failures."""
    groups, path = os.getgrouplist(user.pw_name, user.pw_gid), {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    result = run(command, "doctor", "--format=json", env=path, user=user.pw_uid, group=user.pw_gid, extra_groups=groups)
    try:
        checks = json.loads(result.stdout)["checks"]
    except ValueError:
        raise DeploymentError(f"`liteshield doctor` does not run as {user.pw_name}", result.stderr) from None

    # What only some policies need is left to the rehearsal, which knows the release and has the unit's cgroup.
    wanted = [check for check in checks if not check.get("needed_for")]

    def having(status: str) -> list[str]:
        return [describe(check) for check in wanted if check["status"] == status]

    if failures := having("failed"):
        raise DeploymentError(
            f"`liteshield doctor` finds that {user.pw_name} cannot run sandboxes", "\n".join(failures)
        )
    return having("warning")


def describe(check: dict[str, str]) -> str:
    return "{name}: {detail}; fix: {fix}".format(**check)
