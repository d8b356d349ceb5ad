"""Saves the changes of overlays that have a `size`.

Only a tmpfs can hold a hostile workload to one, so where the host has namespaces those overlays are written to
memory. A process that is forked before the launch gets each tmpfs from the fs service, and copies it to the folder of
changes once the sandbox has ended, however it did. For `--resume` it first fills the tmpfs from there. It never looks
into one itself: a confined child makes each copy.
"""

import fcntl
import os
import socket
import stat
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NoReturn

from liteshield import standard_streams
from liteshield.changes import upper
from liteshield.changes.copying import CALLS, CAPABILITIES, copy_folder
from liteshield.changes.store import IN_MEMORY
from liteshield.compiler.plan import HostUser
from liteshield.confinement import Calls, Job, any_use_of, require_landlock, run_confined
from liteshield.errors import LiteShieldError, printable
from liteshield.system import folders

RESUMED = "resumed"
"""A file in an overlay's folder, which says that the upper layer there is to be continued."""

_DONE = b"y"
_DRAFT = "upper.new"
_PURPOSE = "saving an overlay that has a size"


def start_saver(stores: Sequence[str], user: HostUser | None = None, resumes: bool = False) -> int:
    """`stores` are the overlays' folders, in the plan's order. Returns the launcher's end of the saver's socket."""
    # Now, because afterwards the changes would be lost.
    require_landlock(_PURPOSE)
    with ExitStack() as held:
        ours, theirs = map(held.enter_context, socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        for store in stores:
            fcntl.flock(held.enter_context(open(f"{store}/lock", "rb")), fcntl.LOCK_EX)
            os.mknod(f"{store}/{IN_MEMORY}", 0o600 | stat.S_IFREG)
            # Until it is back, `changes` knows that nothing was saved. What earlier runs have kept stays within reach.
            if not resumes:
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
    resumes = os.path.lexists(f"{path}/upper")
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
    return CALLS if os.geteuid() == 0 else {**CALLS, **any_use_of("chmod")}


def _remove_draft(store: int) -> None:
    if folders.look(store, _DRAFT):
        calls = {**CALLS, **any_use_of("chmod")}
        job = Job("liteshield-save", _PURPOSE, calls, writes=[store], capabilities=CAPABILITIES)
        run_confined(job, lambda _: folders.remove(store, _DRAFT))


def _copy_confined(origin: int, destination: int, name: str, owner: tuple[int, int] | None = None) -> bool:
    """From `upper` in one folder to `name` in the other. Returns whether every extended attribute was kept."""

    def work(_report: object) -> bool:
        mode = os.lstat("upper", dir_fd=origin).st_mode
        with upper.folder_at(origin, ["upper"]) as start:
            is_whole = copy_folder(start, end)
            os.fchmod(end, stat.S_IMODE(mode))
        return is_whole

    with folders.closing(folders.open_folder(destination, [name])) as end:
        job = Job(
            "liteshield-save", _PURPOSE, _calls(), reads=[origin], writes=[end], capabilities=CAPABILITIES, owner=owner
        )
        return run_confined(job, work) is True
