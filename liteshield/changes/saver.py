"""Saves the changes of overlays that have a `size`.

Only a tmpfs can enforce one, so those overlays are written to memory. A process that is forked before the launch gets
each tmpfs from the fs service, and copies it to the folder of changes once the sandbox has ended, however it did.
For `--resume` it first fills the tmpfs from there. It never looks into one itself: a confined child makes each copy.
"""

import fcntl
import os
import socket
import stat
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NoReturn

from liteshield import standard_streams
from liteshield.changes import acl, attributes, upper
from liteshield.compiler.plan import HostUser
from liteshield.confinement import FILES, Calls, Job, any_use_of, require_landlock, run_confined
from liteshield.errors import LiteShieldError, printable
from liteshield.system import folders

RESUMED = "resumed"
"""A file in an overlay's folder, which says that the upper layer there is to be continued."""

_DONE = b"y"
_DRAFT = "upper.new"
_PURPOSE = "saving an overlay that has a size"
_CALLS = {
    **FILES,
    **any_use_of("mkdirat", "symlinkat", "linkat", "pwrite64", "ftruncate", "utimensat", "fchmod", "fchown"),
    **any_use_of("flistxattr", "fgetxattr", "fsetxattr", "unlinkat"),
    # FIFOs, sockets and whiteouts have no device number.
    "mknodat": [(3, "EQ", 0)],
}
_CAPABILITIES = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID")


def start_saver(stores: Sequence[str], user: HostUser | None = None) -> int:
    """`stores` are the overlays' folders, in the plan's order. Returns the launcher's end of the saver's socket."""
    # Now, because afterwards the changes would be lost.
    require_landlock(_PURPOSE)
    with ExitStack() as held:
        ours, theirs = map(held.enter_context, socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        for store in stores:
            fcntl.flock(held.enter_context(open(f"{store}/lock", "rb")), fcntl.LOCK_EX)
            # Until it is back, `changes` knows that nothing was saved.
            if not _is_resumed(store):
                os.rmdir(f"{store}/upper")
        if os.fork() == 0:
            theirs.close()
            _await_and_save(ours, stores, user)
        return fcntl.fcntl(theirs, fcntl.F_DUPFD, 3)


def _is_resumed(store: str) -> bool:
    return os.path.lexists(f"{store}/{RESUMED}")


def _reason(error: OSError | LiteShieldError) -> str:
    return str(error.strerror if isinstance(error, OSError) else error.message)


def _await_and_save(launcher: socket.socket, stores: Sequence[str], user: HostUser | None) -> NoReturn:
    try:
        os.setsid()
        standard_streams.release(*{0, 1, 2} - {launcher.fileno()})
        memories: list[int | None] = []
        while received := socket.recv_fds(launcher, 1, 1)[1]:
            store = stores[len(memories)]
            is_whole = not _is_resumed(store) or _fill(received[0], store, launcher, user)
            memories.append(received[0] if is_whole else None)
        for index, store in enumerate(stores):
            try:
                _save(memories[index] if index < len(memories) else None, store, launcher)
            except (OSError, LiteShieldError) as error:
                failure = LiteShieldError(f"cannot save the changes in {store}: {_reason(error)}")
                launcher.send(f"{failure}\n".encode(errors="backslashreplace"))
                raise
        launcher.send(_DONE)
    finally:
        os._exit(0)


def _fill(memory: int, path: str, launcher: socket.socket, user: HostUser | None) -> bool:
    """The sandbox waits for the answer. Its tmpfs takes files only from a user that it knows."""
    try:
        with folders.closing(os.open(path, folders.FOLDER_FLAGS)) as store:
            is_whole = _copy_confined(store, memory, "upper", (user.uid, user.gid) if user else None)
        answer = _DONE if is_whole else b"memory cannot hold some extended attributes"
    except (OSError, LiteShieldError) as error:
        answer = printable(_reason(error)).encode()
    with suppress(BrokenPipeError):
        launcher.send(answer)
    return answer == _DONE


def _save(memory: int | None, path: str, launcher: socket.socket) -> None:
    resumes = _is_resumed(path)
    if resumes and memory is None:
        return
    with folders.closing(os.open(path, folders.FOLDER_FLAGS)) as store:
        _remove_draft(store)
        os.mkdir(_DRAFT, 0o700, dir_fd=store)
        if memory is not None and not _copy_confined(memory, store, _DRAFT):
            launcher.send(f"liteshield: {printable(path)} cannot hold some extended attributes\n".encode())
        folders.sync(store)
        folders.rename(_DRAFT, "upper", folders.RENAME_EXCHANGE if resumes else 0, store)
        os.fsync(store)
        _remove_draft(store)


def _calls() -> Calls:
    """An ordinary user can open a file that the workload has closed to its owner only by changing its mode."""
    return _CALLS if os.geteuid() == 0 else {**_CALLS, **any_use_of("chmod")}


def _remove_draft(store: int) -> None:
    if folders.look(store, _DRAFT):
        calls = {**_CALLS, **any_use_of("chmod")}
        job = Job("liteshield-save", _PURPOSE, calls, writes=[store], capabilities=_CAPABILITIES)
        run_confined(job, lambda _: folders.remove(store, _DRAFT))


def _copy_confined(origin: int, destination: int, name: str, owner: tuple[int, int] | None = None) -> bool:
    """From `upper` in one folder to `name` in the other. Returns whether every extended attribute was kept."""

    def work(_report: object) -> bool:
        mode = os.lstat("upper", dir_fd=origin).st_mode
        with upper.folder_at(origin, ["upper"]) as start:
            copy = _Copy(end)
            copy.tree(start, end)
            copy.describe(start, end)
            os.fchmod(end, stat.S_IMODE(mode))
        return not copy.lost_attributes

    with folders.closing(folders.open_folder(destination, [name])) as end:
        job = Job(
            "liteshield-save", _PURPOSE, _calls(), reads=[origin], writes=[end], capabilities=_CAPABILITIES, owner=owner
        )
        return run_confined(job, work) is True


class _Copy:
    """Holes and hard links stay as they are, so the copy takes no more room than `size` allowed."""

    def __init__(self, root: int) -> None:
        self.lost_attributes = False
        self._root = root
        self._first_names: dict[int, list[str]] = {}

    def tree(self, start: int, end: int, way: Sequence[str] = ()) -> None:
        if len(way) > folders.MAX_DEPTH:
            raise OSError(0, f"the run nested folders over {folders.MAX_DEPTH} deep")
        for name in os.listdir(start):
            status = os.lstat(name, dir_fd=start)
            if first := self._first_names.get(status.st_ino):
                with upper.folder_at(self._root, first[:-1]) as folder:
                    os.link(first[-1], name, src_dir_fd=folder, dst_dir_fd=end, follow_symlinks=False)
            elif stat.S_ISDIR(status.st_mode):
                self._folder(start, end, [*way, name], status.st_mode)
            elif stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(name, dir_fd=start), name, dir_fd=end)
                os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns), dir_fd=end, follow_symlinks=False)
            elif stat.S_ISREG(status.st_mode):
                self._file(start, end, name, status.st_mode)
                if status.st_nlink > 1:
                    self._first_names[status.st_ino] = [*way, name]
            else:
                os.mknod(name, stat.S_IFMT(status.st_mode) | 0o600, status.st_rdev, dir_fd=end)

    def describe(self, old: int, new: int) -> None:
        """Copies the owner, the attributes and the times. An ACL comes last, since it sets the mode too."""
        status, own = os.fstat(old), attributes.read(old)
        with suppress(PermissionError):
            os.fchown(new, status.st_uid, status.st_gid)
        data = {name: value for name, value in own.items() if name.startswith("user.")}
        lists = {name: value for name, value in own.items() if name in (acl.ACCESS, acl.DEFAULT)}
        # The kernel's own marks decide what was deleted, so they come first and must not fail.
        for name in data.keys() & upper.MARKS:
            os.setxattr(new, name, data.pop(name))
        self.lost_attributes |= not attributes.write(new, data | lists)
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _folder(self, start: int, end: int, way: list[str], mode: int) -> None:
        os.mkdir(way[-1], 0o700, dir_fd=end)
        with upper.folder_at(start, way[-1:]) as old, upper.folder_at(end, way[-1:]) as new:
            self.tree(old, new, way)
            self.describe(old, new)
            os.fchmod(new, stat.S_IMODE(mode))

    def _file(self, start: int, end: int, name: str, mode: int) -> None:
        created = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=end)
        with folders.closing(created), upper.file_in(start, name) as content:
            folders.copy_content(content.fileno(), created)
            self.describe(content.fileno(), created)
            os.fchmod(created, mode & 0o777)
