"""Folders that stand for a workload's tmpfs mounts, overlays and writable images on a host without namespaces.

Health checks and `compose exec` must see those files, so the workload cannot keep them in its own memory, and nothing
can be mounted. Each gets a folder in the state directory for one run instead, and an overlay's starts as a copy.
"""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from liteshield.changes import copying
from liteshield.compiler.plan import HostUser, Mount, Plan
from liteshield.compose.state import State
from liteshield.confinement import Confined, Job, any_use_of
from liteshield.errors import failing_as
from liteshield.layers import lacks_namespaces
from liteshield.manager.server import readable
from liteshield.system import folders

_NAME = "liteshield-copy"
_TMPFS_MODE = 0o1777


def needs_scratch(plan: Plan) -> bool:
    """The host engine and plugins cannot do without namespaces, and their launcher says how to get them."""
    return plan.engine != "host" and not plan.plugins and lacks_namespaces()


def scratch_mounts(plan: Plan) -> list[Mount]:
    return [mount for mount in plan.mounts if mount.writable and mount.type in ("tmpfs", "overlay", "image")]


@asynccontextmanager
async def scratch_folders(plan: Plan, state: State, user: HostUser | None) -> AsyncIterator[dict[str, str] | None]:
    """The real path of the folder for each such mount, by the mount's path. None where the kernel keeps them."""
    if not needs_scratch(plan):
        yield None
        return
    name, mounts = plan.workload, scratch_mounts(plan)
    with folders.closing(os.open(state.scratch, folders.FOLDER_FLAGS)) as scratch:
        try:
            await _remove(scratch, name)
            os.mkdir(name, 0o700, dir_fd=scratch)
            if user:
                os.chown(name, user.uid, user.gid, dir_fd=scratch)
            with folders.closing(folders.open_folder(scratch, [name])) as own:
                for index, mount in enumerate(mounts):
                    await _make(mount, plan, own, str(index), state)
            yield {mount.path: f"{state.scratch.resolve()}/{name}/{index}" for index, mount in enumerate(mounts)}
        finally:
            await _remove(scratch, name)


async def _make(mount: Mount, plan: Plan, parent: int, name: str, state: State) -> None:
    os.mkdir(name, 0o700, dir_fd=parent)
    if mount.type == "tmpfs":
        owner = os.fstat(parent)
        os.chown(name, owner.st_uid, owner.st_gid, dir_fd=parent)
        os.chmod(name, _TMPFS_MODE, dir_fd=parent)
        return
    source = next((image.tree for image in plan.images if image.path == mount.path), None) or mount.data
    left_out = os.stat(state.path)
    with (
        failing_as(f"cannot copy {source} for {mount.path}", "without namespaces, all of it must be readable and fit"),
        folders.closing(os.open(source, os.O_RDONLY | os.O_DIRECTORY)) as start,
        folders.closing(folders.open_folder(parent, [name])) as end,
    ):
        job = Job(
            _NAME, "copying an overlay", copying.CALLS, reads=[start], writes=[end], capabilities=copying.CAPABILITIES
        )
        await _run(job, lambda: copying.copy_folder(start, end, left_out))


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
