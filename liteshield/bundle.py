"""Writes a bundle. It is built beside its destination and swapped in, so nobody sees half of one."""

import errno
import hashlib
import os
import re
import shutil
import stat
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from liteshield import resources
from liteshield.compiler.plan import Plan
from liteshield.compiler.plan_file import MAGIC, encode_plan
from liteshield.compiler.programs import service_programs
from liteshield.errors import LiteShieldError, failing_as
from liteshield.system import folders

if TYPE_CHECKING:
    from liteshield.images.mounting import Progress

_DATA = ("plan", "digest")
_FILES = {"run", "runtime", *_DATA}
_PART_NAMES = {
    **dict.fromkeys(("images", "plugins", "gateway"), "[0-9a-f]{64}"),
    "programs": "[a-z-]+-service|host-[a-z]+|gateway-runtime",
}


def write_bundle(plan: Plan, directory: str | os.PathLike[str], progress: "Progress | None" = None) -> str:
    """Writes the bundle and returns its digest. `directory` may be missing, empty or an earlier bundle."""
    encoded = None if plan.images or plan.plugins or plan.gateway else encode_plan(plan)
    try:
        target = Path(os.path.realpath(directory))
        if target.exists() and not _replaceable(target):
            hint = "choose a new or empty folder; nothing was changed"
            raise LiteShieldError(f"{os.fspath(directory)} exists and is not a bundle", hint)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".liteshield-", dir=target.parent) as scratch:
            staged = Path(scratch, "new")
            (staged / "programs").mkdir(parents=True)
            files = {
                "run": resources.native("launcher").read_bytes(),
                "runtime": resources.native("monitor" if plan.engine == "kvm" else "runtime").read_bytes(),
                "plan": encoded or encode_plan(_with_parts(plan, staged, progress)),
            }
            files |= {f"programs/{path.name}": path.read_bytes() for path in sorted(service_programs(plan))}
            if plan.gateway:
                files["programs/gateway-runtime"] = resources.native("runtime").read_bytes()
            digest = hashlib.sha256(b"".join(files.values())).hexdigest()
            _publish(files | {"digest": f"{digest}\n".encode()}, staged, target, plan)
    except OSError as error:
        message = f"cannot write {os.fspath(directory)}: {error.strerror}"
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        hint = "free some space there" if is_full else "the folder that holds the bundle must be writable"
        raise LiteShieldError(message, hint) from error
    return digest


def _with_parts(plan: Plan, staged: Path, progress: "Progress | None") -> Plan:
    return _with_images(_with_plugins(_with_gateway(plan, staged), staged), staged, progress)


def _with_gateway(plan: Plan, staged: Path) -> Plan:
    """Its code and libraries are named by their hash, like a plugin. The interpreter stays the host's."""
    if not plan.gateway:
        return plan
    from liteshield.compiler.gateway_code import find_code

    files = {
        os.path.normpath(name / file.relative_to(source)): file
        for name, source in find_code(plan.gateway.origin).items()
        for file in (source, *source.rglob("*"))
        if file.is_file()
    }
    digest = hashlib.sha256()
    for name in sorted(name for name in files if not name.endswith(".pyc")):
        digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(files[name].read_bytes()).digest())
    folder = f"gateway/{digest.hexdigest()}"
    for name, file in files.items():
        (staged / folder / name).parent.mkdir(parents=True, exist_ok=True)
        copy, status = shutil.copyfile(file, staged / folder / name), file.stat()
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))  # Python would otherwise compile it at each start.
    return replace(plan, gateway=plan.gateway._replace(bundled=folder))


def _with_images(plan: Plan, staged: Path, progress: "Progress | None") -> Plan:
    if not plan.images:
        return plan
    from liteshield.images.mounting import with_bundled_images

    return with_bundled_images(plan, staged, progress)


def _with_plugins(plan: Plan, staged: Path) -> Plan:
    """Each program is named by its hash, so the bundle's digest covers it."""
    plugins = []
    for plugin in plan.plugins:
        hint = "build it, or correct the mount's `program`"
        with failing_as(f"cannot read the plugin {plugin.program}", hint, plugin.origin):
            if not stat.S_ISREG(os.stat(plugin.program).st_mode):
                raise OSError(errno.EINVAL, "it is not a file")
            program = Path(plugin.program).read_bytes()
        name = f"plugins/{hashlib.sha256(program).hexdigest()}"
        if not (staged / name).exists():
            (staged / "plugins").mkdir(exist_ok=True)
            _write(staged / name, program, 0o777)
        plugins.append(plugin._replace(bundled=name))
    return replace(plan, plugins=tuple(plugins))


def _holds_parts(folder: Path) -> bool:
    if folder.name not in _PART_NAMES or not folder.is_dir() or folder.is_symlink():
        return False
    return all(re.fullmatch(_PART_NAMES[folder.name], entry.name) for entry in folder.iterdir())


def _replaceable(target: Path) -> bool:
    if not target.is_dir():
        return False
    entries = list(target.iterdir())
    if not entries:
        return True
    entries = [entry for entry in entries if not _holds_parts(entry)]
    if {entry.name for entry in entries} != _FILES or not all(entry.is_file() for entry in entries):
        return False
    with (target / "plan").open("rb") as plan:
        return plan.read(len(MAGIC)) == MAGIC


def _write(path: Path, content: bytes, mode: int) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _mode(name: str, plan: Plan) -> int:
    if name in _DATA:
        return 0o666
    # The host user can trace a service whose program it can read, so the launcher would have to copy that.
    return 0o711 if plan.host_user and name.startswith("programs/") and "runtime" not in name else 0o777


def _publish(files: dict[str, bytes], staged: Path, target: Path, plan: Plan) -> None:
    for name, content in files.items():
        _write(staged / name, content, _mode(name, plan))
    if target.exists() and any(target.iterdir()):
        _swap(staged, target)
    else:
        staged.rename(target)


def _swap(staged: Path, target: Path) -> None:
    try:
        folders.rename(str(staged), str(target), folders.RENAME_EXCHANGE)
        return
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS):
            raise
    # NFS cannot exchange two names, so there the bundle is absent for a moment.
    previous = target.rename(staged.with_name("old"))
    try:
        staged.rename(target)
    except OSError:
        previous.rename(target)
        raise
