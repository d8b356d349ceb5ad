"""Confines the `changes` commands. Only their child looks at the files and names that a workload left."""

import os
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from liteshield.changes.source import Source, open_source
from liteshield.changes.store import Overlay, open_changes
from liteshield.confinement import FILES, Calls, Job, Report, any_use_of, run_confined
from liteshield.errors import LiteShieldError


class Opened(NamedTuple):
    """What the child works with."""

    overlays: Sequence[Overlay]
    sources: Sequence[Source]
    report: Report
    before_writing: Callable[[], None]
    """From this call on, a signal that would end the command waits until the child has finished."""


_READING: Calls = {**FILES, **any_use_of("listxattr", "llistxattr", "flistxattr", "getxattr", "lgetxattr", "fgetxattr")}
_APPLYING: Calls = {
    **_READING,
    **any_use_of("mkdirat", "symlinkat", "linkat", "unlinkat", "renameat", "renameat2", "pwrite64", "ftruncate"),
    **any_use_of("chmod", "fchmod", "chown", "fchown", "utimensat", "fsync", "syncfs"),
    **any_use_of("setxattr", "fsetxattr", "removexattr", "fremovexattr"),
}
# The last two see and set the security labels and trusted attributes that a replaced file passes on.
_APPLYING_CAPABILITIES = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_SYS_ADMIN", "CAP_MAC_ADMIN")
_ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
_ABOUT_TO_WRITE = None


def work_on_changes(
    directory: str, work: Callable[[Opened], None], on_report: Callable[[Any], None], applies: bool = False
) -> None:
    with open_changes(directory, exclusive=applies) as overlays:
        if applies and all(overlay.is_image for overlay in overlays):
            message = f"{directory} holds only changes to an image, which is never changed"
            raise LiteShieldError(message, f"use them with `run --changes {directory} --resume`")
        work_on_overlays(overlays, work, on_report, applies)


def work_on_overlays(
    overlays: Sequence[Overlay], work: Callable[[Opened], None], on_report: Callable[[Any], None], applies: bool = False
) -> None:
    """`work` runs in the child. What it reports is JSON, and not to be trusted."""

    def run(report: Report) -> None:
        def before_writing() -> None:
            report(_ABOUT_TO_WRITE)
            os.read(permission, 1)

        work(Opened(overlays, sources, report, before_writing))

    def take(report: object) -> None:
        if report is _ABOUT_TO_WRITE:
            earlier = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
            held.callback(signal.pthread_sigmask, signal.SIG_SETMASK, earlier)
            os.write(permit, b"y")
        else:
            on_report(report)

    with ExitStack() as held:
        sources = [held.enter_context(open_source(overlay.source)) for overlay in overlays]
        permission, permit = os.pipe()
        held.callback(os.close, permission)
        held.callback(os.close, permit)
        run_confined(_job(overlays, sources, permission, applies), run, take)


def _job(overlays: Sequence[Overlay], sources: Sequence[Source], permission: int, applies: bool) -> Job:
    name, kept = "liteshield-chg", [permission, *(overlay.store for overlay in overlays)]
    trees = [overlays[0].folder, *(source.root for source in sources)]
    if applies:
        images = [source.root for overlay, source in zip(overlays, sources, strict=True) if overlay.is_image]
        written = [tree for tree in trees if tree not in images]
        return Job(
            name, "applying changes", _APPLYING, kept, reads=images, writes=written, capabilities=_APPLYING_CAPABILITIES
        )
    return Job(name, "reading changes", reading_calls(overlays), kept, reads=trees, capabilities=["CAP_DAC_OVERRIDE"])


def reading_calls(overlays: Sequence[Overlay]) -> Calls:
    """An ordinary user can open a file that the workload has closed to its owner only by changing its mode.

    That is refused while the workload runs, which would see the wrong mode or lose the one that it sets meanwhile.
    """
    changes_modes = os.geteuid() != 0 and not any(overlay.is_live for overlay in overlays)
    return {**_READING, **any_use_of("chmod")} if changes_modes else _READING
