"""Folders that stand for a workload's tmpfs mounts, overlays and writable images on a host without namespaces.

Health checks and `compose exec` must see those files, so the workload cannot keep them in its own memory, and nothing
can be mounted. Each gets a folder for one run instead, and an overlay's starts as a copy.
"""

import os
import stat
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from liteshield.changes import copying
from liteshield.compiler.hiding import hidings_of
from liteshield.compiler.plan import HostUser, Mount, Plan
from liteshield.compose.state import State
from liteshield.confinement import Confined, Job, any_use_of
from liteshield.errors import LiteShieldError, failing_as
from liteshield.layers import lacks_namespaces
from liteshield.manager.directory import ELSEWHERE
from liteshield.manager.sandbox import Scratch
from liteshield.manager.server import readable
from liteshield.system import folders
from liteshield.writable import refuse_planted_links

_NAME = "liteshield-copy"
_TMPFS_MODE = 0o1777


def needs_scratch(plan: Plan) -> bool:
    """The host engine and plugins cannot do without namespaces, and their launcher says how to get them."""
    return plan.engine != "host" and not plan.plugins and lacks_namespaces()


def _scratch_mounts(plan: Plan) -> list[Mount]:
    return [mount for mount in plan.mounts if mount.writable and mount.type in ("tmpfs", "overlay", "image")]


def clear_scratch(state: State) -> None:
    """For whoever holds the state's lock. A supervisor that was killed has left its workloads' folders."""
    with failing_as(f"cannot remove {state.scratch}"), folders.opened(state.scratch.parent) as parent:
        found = folders.look(parent, state.scratch.name)
        if found and found.st_uid == os.geteuid():
            folders.remove(parent, state.scratch.name)


def _open_scratch(state: State, user: HostUser | None) -> int:
    with suppress(FileExistsError):
        state.scratch.mkdir(0o700)
    folder = os.open(state.scratch, folders.FOLDER_FLAGS)
    if os.fstat(folder).st_uid != os.geteuid() or os.fstatvfs(folder).f_flag & os.ST_NOEXEC:
        os.close(folder)
        raise LiteShieldError(f"{state.scratch} is another user's, or can hold no programs", ELSEWHERE)
    # A sandbox that acts as another user passes through to its own folder.
    os.fchmod(folder, 0o711 if user else 0o700)
    return folder


@asynccontextmanager
async def scratch_folders(
    plan: Plan, name: str, state: State, user: HostUser | None, note: Callable[[str], None]
) -> AsyncIterator[dict[str, Scratch] | None]:
    """The folder for each such mount, by the mount's path, or None where the kernel keeps them.

    No other sandbox that runs has the same `name`.
    """
    if not needs_scratch(plan):
        yield None
        return
    mounts = _scratch_mounts(plan)
    if sized := [mount.path for mount in mounts if mount.size]:
        note(f"this host has no namespaces, so nothing holds {' and '.join(sized)} to its `size`")
    with folders.closing(_open_scratch(state, user)) as scratch:
        try:
            await _remove(scratch, name)
            os.mkdir(name, 0o700, dir_fd=scratch)
            if user:
                os.chown(name, user.uid, user.gid, dir_fd=scratch)
            made = {}
            with folders.closing(folders.open_folder(scratch, [name])) as own:
                for index, mount in enumerate(mounts):
                    source = await _make(mount, plan, own, str(index), state, user)
                    made[mount.path] = Scratch(f"{state.scratch.resolve()}/{name}/{index}", source)
            yield made
        finally:
            try:
                await _remove(scratch, name)
            except (LiteShieldError, OSError) as error:
                note(f"cannot remove {state.scratch}/{name}: {error}")


async def _make(mount: Mount, plan: Plan, parent: int, name: str, state: State, user: HostUser | None) -> str:
    """Returns the real path of what it has copied."""
    os.mkdir(name, 0o700, dir_fd=parent)
    if mount.type == "tmpfs":
        owner = os.fstat(parent)
        os.chown(name, owner.st_uid, owner.st_gid, dir_fd=parent)
        os.chmod(name, _TMPFS_MODE, dir_fd=parent)
        return ""
    source = next((image.tree for image in plan.images if image.path == mount.path), None) or mount.data
    refuse_planted_links([(source, mount.origin)], dict(plan.writers))
    with (
        failing_as(f"cannot copy {source} for {mount.path}"),
        folders.opened(source) as start,
        folders.closing(folders.open_folder(parent, [name])) as end,
    ):
        copy = _OverlayCopy(mount, os.readlink(f"/proc/self/fd/{start}"), plan, state)
        job = Job(
            _NAME,
            "copying an overlay",
            copying.CALLS,
            reads=[start],
            writes=[end],
            capabilities=copying.CAPABILITIES,
            owner=user and (user.uid, user.gid),
        )
        await _run(job, lambda: copy.make(start, end))
    return copy.source


class _OverlayCopy:
    """It has nothing that the workload is not to see, and not itself."""

    def __init__(self, mount: Mount, source: str, plan: Plan, state: State) -> None:
        self.source = self._current = source
        self._mount = mount
        self._hidden = {each.path for each in plan.mounts if each.type == "hidden"}
        self._hidings = hidings_of(plan.mounts)
        self._own_folders = [os.stat(state.path), os.stat(state.scratch)]

    def make(self, start: int, end: int) -> None:
        try:
            copying.copy_folder(start, end, self._leaves_out)
        except OSError as error:
            reason = "it cannot be read" if isinstance(error, PermissionError) else error.strerror
            hint = "without namespaces the source is copied, so all that is not hidden must be readable and must fit"
            raise LiteShieldError(f"cannot copy {self._current} for {self._mount.path}: {reason}", hint) from error

    def _leaves_out(self, path: str, status: os.stat_result) -> bool:
        self._current = os.path.join(self.source, path)
        return (
            os.path.join(self._mount.path, path) in self._hidden
            or any(hiding.hides(self._current, stat.S_ISDIR(status.st_mode)) for hiding in self._hidings)
            or any(os.path.samestat(status, each) for each in self._own_folders)
        )


async def _remove(scratch: int, name: str) -> None:
    if folders.look(scratch, name):
        calls = {**copying.CALLS, **any_use_of("chmod")}
        job = Job(_NAME, "removing a tmpfs", calls, writes=[scratch], capabilities=copying.CAPABILITIES)
        await _run(job, lambda: folders.remove(scratch, name))


async def _run(job: Job, work: Callable[[], object]) -> None:
    child = Confined(job, lambda _: work())
    try:
        await readable(child.fileno())
        child.result()
    finally:
        child.close()
