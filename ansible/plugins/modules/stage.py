# So that an old Python gets as far as the message about it.
from __future__ import annotations

import json
import pwd
import shutil
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from ..module_utils.comparison import compare, compare_grants
from ..module_utils.installation import examine, install
from ..module_utils.layout import COMPOSITION, PINNED, DeploymentError, Release
from ..module_utils.pinning import pin
from ..module_utils.step import Result, Step, perform, run

DOCUMENTATION = """
module: stage
short_description: Check a host and lint a release
description: [It works in a temporary folder. That stays only if the release is to be published.]
author: The LiteShield project
extends_documentation_fragment: liteshield.fleet.composition
options:
  user: {description: The user of the service., type: str, required: true}
  mode: {description: Whether to audit., type: str, choices: [audit, enforce], required: true}
  strict: {description: Whether warnings from lint are failures., type: bool, required: true}
  archive: {description: What the action of the same name packed., type: path, required: true}
"""

_PREFIX = ".liteshield-stage-"
_ABANDONED_SECONDS = 24 * 3600


def stage(step: Step) -> Result:
    if sys.version_info < (3, 11):  # noqa: UP036
        raise DeploymentError(f"{sys.executable} is older than 3.11; set ansible_python_interpreter to a newer Python")
    if not Path("/run/systemd/system").is_dir():
        raise DeploymentError("the host is not running systemd")
    # On the root's file system, so that publishing is a rename.
    near = next(folder for folder in (step.layout.root, *step.layout.root.parents) if folder.is_dir())
    for abandoned in near.glob(_PREFIX + "*"):
        if not step.check_mode and time.time() - abandoned.lstat().st_mtime > _ABANDONED_SECONDS:
            shutil.rmtree(abandoned)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=near))
    keep = False
    try:
        result = _check(step, folder)
        keep = result["changed"] and not step.check_mode
        return result | {"path": str(folder)} if keep else result
    finally:
        if not keep:
            shutil.rmtree(folder)


def _check(step: Step, folder: Path) -> Result:
    layout, new = step.layout, Release(folder / "release")
    user = _find_user(step.params["user"])
    if user and user.pw_uid == 0:
        raise DeploymentError("liteshield_user must not be root")
    _unpack(step.params["archive"], folder)
    step.mask.learn([new.path])
    command = layout.command(new)
    if (folder / "wheels").exists():
        install(folder / "wheels", folder / "installation")
        command = folder / "installation/bin/liteshield"
    for warning in examine(command, user or pwd.getpwnam("nobody")):
        step.warn(f"doctor: {warning}")
    _lint(step, command, new)
    _render_unit(step, command, new)
    pin(layout, new, json.loads(_compose(command, new, "config", "--format=json")), folder / "sources")

    current, releases = layout.current(), layout.releases()
    diff = compare(current, new)
    if diff and current:
        diff += compare_grants(command, current, new)
    if not diff and (folder / "installation").exists():
        diff = [{"prepared": "LiteShield's installation is missing\n"}]
    healthy = [release for release in (*releases, current) if release and release.healthy]
    return {
        "changed": bool(diff),
        "diff": step.mask(diff),
        "release": current.number if current and not diff else max((old.number for old in releases), default=0) + 1,
        "fallback": healthy[-1].number if healthy else 0,
        "user_exists": user is not None,
    }


def _find_user(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def _unpack(archive: str, folder: Path) -> None:
    with tarfile.open(archive) as tar:
        # The action made it, and its links may point anywhere.
        tar.extraction_filter = lambda member, _: member
        tar.extractall(folder)
    # `doctor` runs the installation as another user. The release stays closed.
    (folder / "release").chmod(0o700)
    folder.chmod(0o711)


def _lint(step: Step, command: Path, release: Release) -> None:
    file = release.path / COMPOSITION
    strict = ["--strict"] if step.params["strict"] else []
    result = run(command, "lint", "--format", "json", *strict, file.name, cwd=file.parent)
    try:
        findings = [_describe(finding) for finding in json.loads(result.stdout)]
    except ValueError:
        raise DeploymentError("`liteshield lint` did not run", result.stderr) from None
    if result.returncode:
        raise DeploymentError("the release fails `liteshield lint`, so nothing was changed", "\n".join(findings))
    for finding in findings:
        step.warn(f"lint: {finding}")


def _describe(finding: dict[str, str]) -> str:
    hint = f"\n  hint: {finding['hint']}" if finding["hint"] else ""
    return "{file}:{line}: {severity}: {message} [{rule}]".format(**finding) + hint


def _render_unit(step: Step, command: Path, release: Release) -> None:
    layout = step.layout
    audit = ["--audit", f"--events={layout.audit}"] if step.params["mode"] == "audit" else []
    places = (f"--installed-at={layout.link / PINNED}", f"--executable={layout.command(release)}")
    _compose(command, release, "unit", "-o", release.path / "unit", f"--user={step.params['user']}", *places, *audit)


def _compose(command: Path, release: Release, *words: str | Path) -> str:
    file, failure = release.path / COMPOSITION, "the composition is not valid, so nothing was changed"
    return run(command, "compose", "-f", file.name, *words, cwd=file.parent, failure=failure).stdout


if __name__ == "__main__":
    perform(
        stage,
        user={"type": "str", "required": True},
        mode={"type": "str", "choices": ["audit", "enforce"], "required": True},
        strict={"type": "bool", "required": True},
        archive={"type": "path", "required": True},
    )
