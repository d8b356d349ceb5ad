"""Makes, checks and exports ext2 images. An existing image is untrusted, so only confined processes read it."""

import os
import select
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from liteshield import resources
from liteshield.compiler.plan_file import encode_plan
from liteshield.compiler.planner import compile_policy
from liteshield.errors import LiteShieldError, Origin, failing_as, printable
from liteshield.layers import lacks_namespaces
from liteshield.policy.document import Plain
from liteshield.policy.layer import Layer
from liteshield.policy.loader import load_layers
from liteshield.policy.merging import merge
from liteshield.system.paths import within
from liteshield.system.process import is_ready, memory_file

SMALLEST = 1 << 20
LARGEST = (1 << 44) - 4096

_LAUNCHER_FAILED = 125
_FORMAT = ("-t", "ext2", "-b", "4096", "-I", "256", "-i", "8192", "-m", "0")
_FEATURES = "none,sparse_super,large_file,filetype,ext_attr,dir_index"
_ATTRIBUTES = ("--xattrs", "--xattrs-include=user.*")


class Verdict(NamedTuple):
    is_sound: bool
    report: str
    """What e2fsck printed."""


def create_volume(image: str, size: int, contents: str | None = None) -> None:
    """The image appears whole or not at all, and never replaces a file."""
    if not SMALLEST <= size <= LARGEST:
        raise LiteShieldError("a volume's size must be at least 1M, and under 16T")
    if contents is not None and not os.path.isdir(contents):
        raise LiteShieldError(f"{contents} is not a folder", "give --from the folder whose files the volume gets")
    folder = os.path.dirname(os.path.abspath(image))
    if contents is not None and within(os.path.realpath(folder), os.path.realpath(contents)):
        raise LiteShieldError(f"{image} would be copied into itself", f"put it outside {contents}")
    mke2fs = shutil.which("mke2fs", path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if not mke2fs:
        raise LiteShieldError("cannot make a volume: mke2fs is missing", "install e2fsprogs")
    taken = LiteShieldError(f"{image} exists", "choose another name, or remove it first; nothing was changed")
    if os.path.lexists(image):
        raise taken
    options = [*_FORMAT, "-O", _FEATURES, "-E", f"root_owner={os.geteuid()}:{os.getegid()}"]
    options += [] if contents is None else ["-d", os.path.abspath(contents)]
    try:
        with tempfile.NamedTemporaryFile(prefix=".liteshield-", dir=folder) as draft:
            draft.truncate(size)
            made = subprocess.run([mke2fs, "-q", *options, draft.name], stdin=subprocess.DEVNULL, capture_output=True)
            if made.returncode != 0:
                cause = "; ".join(os.fsdecode(made.stderr).strip().splitlines())
                hint = "" if contents is None else f"--size must leave room for all of {contents}, and it be readable"
                raise LiteShieldError(f"cannot make {image}: {cause}", hint)
            os.fsync(draft.fileno())
            os.link(draft.name, image)
    except FileExistsError:
        raise taken from None
    except OSError as error:
        raise LiteShieldError(f"cannot make {image}: {error.strerror}") from error


def check_volume(image: str, repair: bool = False) -> Verdict:
    """Changes the image only under `repair`, or if it was left unclean."""
    command = [str(resources.native("launcher")), "--check-volume", os.path.abspath(image)]
    if repair:
        command.append("--repair")
    if lacks_namespaces():
        command.append("--no-namespaces")
    checked = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if checked.returncode == _LAUNCHER_FAILED:
        raise LiteShieldError(f"{image} was not checked")
    lines = os.fsdecode(checked.stdout).expandtabs().splitlines()
    return Verdict(checked.returncode == 0, "".join(f"{printable(line)}\n" for line in lines))


def export_volume(image: str, folder: str) -> None:
    """One sandbox packs the volume and another, which can write only to `folder`, unpacks it."""
    with failing_as(f"cannot export to {folder}"):
        is_new = not os.path.lexists(folder)
        if is_new:
            os.makedirs(folder, 0o700)
        elif os.listdir(folder):
            raise LiteShieldError(f"{folder} is not empty", "choose a new or empty folder; nothing was changed")
    volume: dict[str, Plain] = {"type": "ext2", "source": os.path.abspath(image)}
    target: dict[str, Plain] = {"type": "host", "source": os.path.abspath(folder), "mode": "rw"}
    pack = ("--create", "--file=-", "--sparse", "--format=posix", "--mode=ug-s", *_ATTRIBUTES, ".")
    # The mode of the image's root could open the folder to everyone.
    unpack = ("--extract", "--file=-", "--no-same-owner", "--same-permissions", "--no-overwrite-dir", *_ATTRIBUTES)
    with _tar(volume, pack, subprocess.DEVNULL, subprocess.PIPE) as packer:
        assert packer.stdout
        # The packer may end without writing anything.
        if is_ready(packer.stdout.fileno(), None) & select.POLLIN:
            with _tar(target, unpack, packer.stdout.fileno(), subprocess.DEVNULL) as unpacker:
                packer.stdout.close()
            is_complete = unpacker.returncode == 0
        else:
            is_complete = False
    with suppress(OSError):
        os.rmdir(os.path.join(folder, "lost+found"))
    if not is_complete or packer.returncode != 0:
        if os.listdir(folder):
            raise LiteShieldError(f"the export of {image} is incomplete", f"{folder} holds what could be copied")
        if is_new:
            os.rmdir(folder)
        raise LiteShieldError(f"{image} was not exported")


@contextmanager
def _tar(
    mount: dict[str, Plain], arguments: Sequence[str], stdin: int, stdout: int
) -> Iterator["subprocess.Popen[bytes]"]:
    """On a volume it is the sandbox's root, so that no mode is in the way. On the host it has the caller's rights."""
    settings: dict[str, Plain] = {
        "command": ["tar", *arguments],
        **({"user": "root"} if mount["type"] == "ext2" else {}),
        "workdir": "/volume",
        "filesystem": [{"path": "/volume", **mount}],
    }
    layers = [*load_layers(["base"]), Layer.from_settings(settings, Origin.named("volume export"))]
    with memory_file("liteshield-plan", encode_plan(compile_policy(merge(layers)))) as plan:
        command = [str(resources.native("launcher")), "--plan-fd", str(plan)]
        with subprocess.Popen(command, stdin=stdin, stdout=stdout, pass_fds=[plan]) as process:
            yield process
