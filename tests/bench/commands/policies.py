"""The commands that read policies and programs."""

import json
import shutil
from pathlib import Path

from ..errors import BenchError
from .trial import Place, Trial

_EXAMPLE = Path(__file__).parents[3] / "examples/redis.yaml"
_GROUPS = ("@basic", "@memory", "@threads", "@signal", "@time", "@file-io", "@io-event", "@network-io")
_FURTHER_CALLS = ("wait4", "pipe2", "rename", "unlink", "mkdir", "rmdir", "execve", "flock", "chmod", "symlink")


def _policy(number: int) -> dict[str, object]:
    """No two of the first 1,024 allow the same syscalls."""
    calls = [name for bit, name in enumerate(_FURTHER_CALLS) if number >> bit & 1]
    return {
        "extends": ["base"],
        "command": ["sleep", "infinity"],
        "filesystem": [{"path": f"/data/{number}", "type": "tmpfs", "size": "64M"}],
        "network": {"mode": "proxy", "allow": [f"service-{number}.example.org:443"]},
        "syscalls": {"allow": [*_GROUPS, *calls]},
    }


def _write_composition(path: Path, workloads: dict[str, dict[str, object]]) -> None:
    path.write_text(json.dumps({"version": 1, "name": "bench", "workloads": workloads}, indent=1))


def lint_one(place: Place) -> Trial:
    return Trial([place.liteshield, "lint", _EXAMPLE])


def explain(place: Place) -> Trial:
    return Trial([place.liteshield, "explain", _EXAMPLE])


def compile_bundle(place: Place) -> Trial:
    return Trial([place.liteshield, "compile", _EXAMPLE, "-o", "bundle"])


def lint_many(count: int, place: Place) -> Trial:
    (folder := place.folder / "policies").mkdir()
    for number in range(count):
        lines = (f"{key}: {json.dumps(value)}\n" for key, value in _policy(number).items())
        (folder / f"{number}.yaml").write_text(f"version: 1\n{''.join(lines)}")
    return Trial([place.liteshield, "lint", folder])


def diff(count: int, place: Place) -> Trial:
    for name, first in (("old.yaml", 0), ("new.yaml", 1)):
        _write_composition(place.folder / name, {f"w{number}": _policy(first + number) for number in range(count)})
    return Trial([place.liteshield, "profile", "diff", "old.yaml", "new.yaml"])


def compose_ps(count: int, place: Place) -> Trial:
    idle = {"extends": ["base"], "command": ["sleep", "infinity"]}
    _write_composition(place.folder / "liteshield.yaml", {f"w{number}": dict(idle) for number in range(count)})
    compose = (place.liteshield, "compose", "--state-dir", "state")
    place.run(*compose, "up", "-d")
    return Trial([*compose, "ps"], clean_up=lambda: place.run(*compose, "down"))


def compose_ps_by_file(place: Place) -> Trial:
    """Without a state folder, the name has to be read from the file."""
    return Trial([place.liteshield, "compose", "-f", _EXAMPLE.with_name("shop") / "liteshield.yaml", "ps"])


def scan(name: str, place: Place) -> Trial:
    if not (program := shutil.which(name)):
        raise BenchError(f"{name} is not installed")
    return Trial([place.liteshield, "profile", "scan", program])
