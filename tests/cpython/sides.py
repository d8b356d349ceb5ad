"""The two places where the tests run, with the same user and environment."""

import hashlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.cpython.modules import ADDITIONS, PYTHON
from tests.support.bundles import Bundles, host_mount, writable_mount
from tests.support.identity import ROOT, Identity
from tests.support.namespaces import without_namespaces
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.stage import Stage

PROGRAMS = Path(__file__).parent / "programs"
DRIVER = PROGRAMS / "driver.py"
ISOLATE = PROGRAMS / "isolate.sh"
ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/tmp", "LANG": "C.UTF-8"}


@dataclass(frozen=True)
class Side:
    name: str
    runner: Runner
    digest: str
    """Of all that this side's results depend on. A kept result is void once it changes."""


def digest_of(stage: Stage, *inputs: Path) -> str:
    """Leaves out the path of the stage, which is another in each run, and the bundle's hashes, which follow it."""
    contents = b"".join(path.read_bytes() for path in (Path(PYTHON), DRIVER, Path(__file__), *inputs))
    lasting = re.sub(rb"[0-9a-f]{64}", b"", contents.replace(bytes(stage.root), b""))
    return hashlib.sha256(lasting).hexdigest()


def make_folder(stage: Stage, name: str, owner: Identity) -> Path:
    folder = stage.root / name
    folder.mkdir()
    os.chown(folder, owner.uid, owner.gid)
    return folder


def stage_driver(stage: Stage) -> Path:
    if ADDITIONS.exists():
        shutil.copytree(ADDITIONS, stage.programs / "additions", dirs_exist_ok=True)
        (stage.programs / "additions").chmod(0o755)
    return Programs(stage.programs).copy(DRIVER)


def native_side(stage: Stage, identity: Identity) -> Side:
    """Namespaces keep the tests on a loopback and off the host's name, and end whatever they leave running."""
    etc = stage.root / "etc"
    etc.mkdir()
    (etc / "hosts").write_text("127.0.0.1 localhost liteshield\n::1 localhost ip6-localhost\n")
    (etc / "resolv.conf").write_text("nameserver 127.0.0.53\n")
    (etc / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
    entries = {"passwd": f"{identity.uid}:{identity.gid}::/tmp:/bin/sh", "group": f"{identity.gid}:"}
    for name, entry in entries.items():
        lines = Path("/etc", name).read_text().splitlines()
        if not any(line.split(":")[2:3] == entry.split(":")[:1] for line in lines):
            (etc / name).write_text("\n".join([*lines, f"{identity.name}:x:{entry}\n"]))

    # Root needs no user namespace, in which the few cases that name another user fail.
    if os.geteuid() == 0:
        caller, enter, become = ROOT, (), (f"--reuid={identity.uid}", f"--regid={identity.gid}", "--clear-groups")
    else:
        caller, enter, become = identity, ("--map-current-user", "--keep-caps"), ()
    unshare = ("unshare", *enter, "--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc")
    isolate = ("sh", Programs(stage.programs).copy(ISOLATE), etc)
    setpriv = ("setpriv", "--ambient-caps=-all", "--inh-caps=-all", *become)
    environment = ENVIRONMENT | {"TMPDIR": str(make_folder(stage, "native", identity))}
    runner = Runner(caller, stage.work, environment, (*unshare, *isolate, *setpriv, PYTHON, stage_driver(stage)))
    return Side("native", runner, digest_of(stage, ISOLATE))


def sandbox_side(stage: Stage, identity: Identity, mount_type: str, has_namespaces: bool) -> Side:
    """The journals stay on a host mount, where the runner reads them. Only the tests' own folder has `mount_type`."""
    folder = make_folder(stage, "inside", identity)
    environment = ENVIRONMENT | {"TMPDIR": str(folder)}
    shared = (host_mount(stage.programs, stage.programs), host_mount(stage.work, stage.work, "rw"))
    policy = {
        "version": 1,
        "extends": ["base"],
        "environment": environment,
        "filesystem": [*shared, writable_mount(folder, mount_type)],
    }
    launcher = Bundles(stage.bundles).launcher(policy)
    runner = Runner(identity, stage.work, environment, (launcher, PYTHON, stage_driver(stage)))
    digest = digest_of(stage, *sorted(path for path in launcher.parent.rglob("*") if path.is_file()))
    if has_namespaces:
        return Side(mount_type, runner, digest)
    return Side(f"{mount_type}-without-namespaces", without_namespaces(runner, Programs(stage.programs)), digest)
