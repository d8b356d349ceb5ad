"""Mounts a container's sources, with their options, where only its own processes see them.

The sandbox takes them from there. So a user other than root gets past the engine's private directories, and a link
that takes a source's place after `create` leads nowhere.
"""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator, Sequence

from liteshield.confinement import FILES, Job, any_use_of, run_confined
from liteshield.errors import LiteShieldError
from liteshield.oci.mounts import Source
from liteshield.system import folders, kernel
from liteshield.system.links import enter

# Every host has it and every user can reach it. It is covered only in the container's mount namespace.
STAGE = "/dev/shm"

_ACCESS_TIME_BITS = 0x70
_COPYING_CALLS = {**FILES, **any_use_of("mkdirat", "symlinkat", "pwrite64", "ftruncate", "fchownat", "fchmod")}
_COPYING_CAPABILITIES = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID")


def staged_path(index: int) -> str:
    return f"{STAGE}/{index}"


@contextlib.contextmanager
def _blaming(source: Source) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot mount {source.host_path or 'a tmpfs'} at {source.path}: {error.strerror} ({source.origin})"
        raise LiteShieldError(message) from error


def stage(sources: Sequence[Source]) -> None:
    """Moves this process to a mount namespace of its own."""
    kernel.make_namespace("mount")
    trees = []
    for source in sources:
        with _blaming(source):
            trees.append(_open(source, sources[0].host_path))
    with folders.closing(kernel.make_tmpfs({"mode": "755"})) as cover:
        kernel.attach_mount(cover, os.path.realpath(STAGE))
    for index, tree in enumerate(trees):
        with _blaming(sources[index]), folders.closing(tree):
            _attach(tree, STAGE, str(index))


def enter_container(sources: Sequence[Source]) -> None:
    """Makes the container's files this process's root, as `podman cp` expects of the process that stands for it."""
    kernel.make_namespace("mount")
    trees = [kernel.copy_mount(staged_path(index), True) for index in range(1, len(sources))]
    # The image must not get to supply a module.
    sys.meta_path.clear()
    kernel.enter_root(staged_path(0))
    for source, tree in zip(sources[1:], trees, strict=True):
        # Only a read-only tree lacks room for a mount point, and then nothing can be put there by mistake.
        with folders.closing(tree), contextlib.suppress(OSError):
            _attach(tree, "/", source.path)


def _attach(tree: int, root: str, path: str) -> None:
    """The kernel is left no link to follow: one of procfs, in a volume, would lead out of the root."""
    way, name = (path, "") if stat.S_ISDIR(os.fstat(tree).st_mode) else os.path.split(path)
    with (
        folders.opened(root) as top,
        folders.closing(enter(top, way, lambda parent, new: os.mkdir(new, dir_fd=parent))[0]) as folder,
    ):
        if name and not folders.look(folder, name):
            os.mknod(name, stat.S_IFREG | 0o644, dir_fd=folder)
        kernel.attach_mount(tree, name, folder)


def _open(source: Source, root: str) -> int:
    tree = kernel.copy_mount(source.host_path, source.recursive) if source.host_path else _make_tmpfs(source, root)
    if stat.S_IFMT(os.fstat(tree).st_mode) not in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFSOCK):
        raise OSError(0, "a sandbox gets no device or FIFO of the host")
    kernel.restrict_mount(tree, source.attributes | kernel.NO_SET_ID | kernel.NO_DEVICES)
    if source.access_times is not None:
        kernel.restrict_mount(tree, source.access_times, _ACCESS_TIME_BITS, recursive=False)
    return tree


def _make_tmpfs(source: Source, root: str) -> int:
    """Without a mode of its own it has that of the folder that it covers, as with other runtimes."""
    with contextlib.ExitStack() as stack:
        image = stack.enter_context(folders.opened(root))
        try:
            covered = stack.enter_context(folders.closing(enter(image, source.path)[0]))
        except (FileNotFoundError, NotADirectoryError):
            return kernel.make_tmpfs(dict(source.options))
        tree = kernel.make_tmpfs({"mode": f"{stat.S_IMODE(os.fstat(covered).st_mode):o}", **dict(source.options)})
        if source.copies_up and os.listdir(covered):
            job = Job(
                "liteshield-img",
                "copying an image's folder to a tmpfs",
                _COPYING_CALLS,
                reads=[covered],
                writes=[tree],
                capabilities=_COPYING_CAPABILITIES,
            )
            run_confined(job, lambda _: _copy_folder(covered, tree, 0))
        return tree


def _copy_folder(source: int, target: int, depth: int) -> None:
    """The image is hostile, so no link is followed and no special file is opened."""
    if depth > folders.MAX_DEPTH:
        raise OSError(0, f"folders nest over {folders.MAX_DEPTH} deep")
    for name in os.listdir(source):
        status = os.lstat(name, dir_fd=source)
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(name, dir_fd=source), name, dir_fd=target)
            _copy_owner(status, target, name)
        elif stat.S_ISDIR(status.st_mode):
            os.mkdir(name, 0o700, dir_fd=target)
            with _both(name, source, folders.FOLDER_FLAGS, target, folders.FOLDER_FLAGS) as (inner, copy):
                _copy_folder(inner, copy, depth + 1)
                _copy_owner(status, target, name)
                os.fchmod(copy, stat.S_IMODE(status.st_mode))
        elif stat.S_ISREG(status.st_mode):
            reading, writing = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with _both(name, source, reading, target, writing) as (file, copy):
                folders.copy_content(file, copy)
                _copy_owner(status, target, name)
                os.fchmod(copy, stat.S_IMODE(status.st_mode))


def _copy_owner(status: os.stat_result, folder: int, name: str) -> None:
    if os.geteuid() == 0:
        os.chown(name, status.st_uid, status.st_gid, dir_fd=folder, follow_symlinks=False)


@contextlib.contextmanager
def _both(name: str, source: int, reading: int, target: int, writing: int) -> Iterator[tuple[int, int]]:
    with (
        folders.closing(os.open(name, reading, dir_fd=source)) as original,
        folders.closing(os.open(name, writing, 0o600, dir_fd=target)) as copy,
    ):
        yield original, copy
