"""Packs a release, and the wheels if the host needs them, into one archive."""

import hashlib
import io
import json
import os
import re
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..module_utils.layout import COMPOSITION, FORMAT, DeploymentError
from .text import to_yaml

_SKIPPED = {".git", "__pycache__"}


def checked_secrets(secrets: object) -> dict[str, str]:
    """No message here may show a value."""
    if not isinstance(secrets, Mapping):
        raise DeploymentError("liteshield_secrets must map names to text")
    for name, value in secrets.items():
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,62}", name):
            raise DeploymentError("a name in liteshield_secrets is not made of letters, digits and _.-")
        if not isinstance(value, str):
            raise DeploymentError(f"liteshield_secrets.{name} is not text; put it in quotes")
    return dict(secrets)


def find_wheels(wheel: Path, wheelhouse: Path | None) -> dict[str, Path]:
    """By their names in the archive."""
    if wheel.suffix != ".whl" or not wheel.is_file():
        raise DeploymentError(f"liteshield_wheel is {wheel}, which is no wheel; build one with `make dist`")
    dependencies = sorted(wheelhouse.glob("*.whl")) if wheelhouse else []
    if wheelhouse and not dependencies:
        raise DeploymentError(f"liteshield_wheelhouse is {wheelhouse}, which holds no wheel")
    return {f"wheels/wheel/{wheel.name}": wheel} | {f"wheels/wheelhouse/{file.name}": file for file in dependencies}


def installation_name(wheels: Mapping[str, Path]) -> str:
    digests = {name: hashlib.sha256(file.read_bytes()).hexdigest() for name, file in wheels.items()}
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()[:16]


def describe(
    name: str, workloads: Any, secrets: Mapping[str, str], metrics: object = "", **settings: str
) -> dict[str, bytes]:
    """The release's own files, by their names in the archive. Lint is the judge of `workloads`."""
    try:
        stated, deployed = json.loads(json.dumps(workloads)), json.loads(json.dumps(workloads))
    except TypeError as error:
        raise DeploymentError(f"liteshield_workloads holds a value that needs quotes: {error}") from None
    for workload in deployed.values() if isinstance(deployed, dict) else ():
        _supply_secrets(workload, secrets)
        # Ansible's YAML reads `restart: no` as false.
        if isinstance(workload, dict) and workload.get("restart") is False:
            workload["restart"] = "no"
    endpoint = {"metrics": str(metrics)} if metrics else {}
    record = {"format": FORMAT, **settings, **endpoint, "workloads": stated, "deployed": deployed}
    files = {f"secrets/{secret}": value for secret, value in secrets.items()}
    files[COMPOSITION] = to_yaml({"version": 1, "name": str(name), **endpoint, "workloads": deployed})
    files["release.json"] = json.dumps(record, indent=1)
    return {f"release/{file}": text.encode(errors="surrogateescape") for file, text in files.items()}


def _supply_secrets(workload: Any, secrets: Mapping[str, str]) -> None:
    if not isinstance(workload, dict) or not isinstance(wanted := workload.get("secrets"), dict):
        return
    for name, given in wanted.items():
        if not isinstance(secret := given or {}, dict):
            continue
        if name in secrets:
            others = {key: value for key, value in secret.items() if key not in ("file", "from_env")}
            # Beside the files, so that no mount of those shows it.
            wanted[name] = {"file": f"../secrets/{name}", **others}
        elif "file" not in secret:
            raise DeploymentError(f"a workload wants the secret {name}, which liteshield_secrets lacks")


def pack(archive: Path, described: Mapping[str, bytes], files: Path | None, wheels: Mapping[str, Path]) -> None:
    with tarfile.open(archive, "w") as tar:
        for name, path in _walk(files, "release/files") if files else ():
            if name not in described:
                _add(tar, name, path)
        for name, path in wheels.items():
            _add(tar, name, path.resolve())
        for name, content in described.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o644 if name.endswith(COMPOSITION) else 0o400
            tar.addfile(member, io.BytesIO(content))


def _walk(folder: Path, prefix: str) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.iterdir()):
        if path.name not in _SKIPPED:
            yield f"{prefix}/{path.name}", path
            if path.is_dir() and not path.is_symlink():
                yield from _walk(path, f"{prefix}/{path.name}")


def _add(tar: tarfile.TarFile, name: str, path: Path) -> None:
    """Root owns it, and of its mode only whether it is executable counts."""
    member, status = tarfile.TarInfo(name), path.lstat()
    member.mode, member.mtime = 0o755 if status.st_mode & 0o100 else 0o644, int(status.st_mtime)
    if path.is_symlink():
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(path)
        tar.addfile(member)
    elif path.is_dir():
        member.type = tarfile.DIRTYPE
        tar.addfile(member)
    elif path.is_file():
        member.size = status.st_size
        with path.open("rb") as file:
            tar.addfile(member, file)
    else:
        raise DeploymentError(f"{path} is not a file, a folder or a link, so a release cannot hold it")
