"""Forks the supervisor off `up`."""

import asyncio
import contextlib
import fcntl
import gc
import os
import resource
import socket
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from liteshield.compose.definition import Definition
from liteshield.compose.events_file import EventsFile
from liteshield.compose.preflight import preflight
from liteshield.compose.scratch import clear_scratch
from liteshield.compose.settings import Settings
from liteshield.compose.supervisor import Supervisor
from liteshield.errors import LiteShieldError
from liteshield.manager.client import Connection
from liteshield.manager.connection import listen
from liteshield.manager.directory import private
from liteshield.manager.protocol import encode, error_notice
from liteshield.system import kernel
from liteshield.system.process import detach, fill_standard_streams, reset_signals

PROCESS_NAME = "liteshield-up"

_OBJECTS_BETWEEN_COLLECTIONS = 700
"""Python's default. A command collects far more rarely, which would let a manager grow for days."""


def start_supervisor(definitions: Mapping[str, Definition], settings: Settings, attached: bool) -> Connection | None:
    """None if another supervisor has the state directory. The caller must have started no thread."""
    fill_standard_streams()
    if (lock := settings.state.lock()) is None:
        return None
    with contextlib.ExitStack() as inherited:
        inherited.callback(os.close, lock)
        preflight(definitions, {}, settings)
        user = settings.host_user
        settings.state.reset(lock, (user.uid, user.gid) if user else None, settings.folder, kept_logs=definitions)
        clear_scratch(settings.state)
        events = None
        if settings.events:
            writers = dict(next(iter(definitions.values())).plan.writers)
            events = inherited.enter_context(contextlib.closing(EventsFile(settings.events, writers, settings.audit)))
        listener = inherited.enter_context(listen(settings.state.path))
        ours, owner = socket.socketpair()
        inherited.enter_context(owner)
        if os.fork() == 0:
            ours.close()
            _supervise(definitions, settings, attached, lock, listener, owner, events)
    return Connection(ours)


def _supervise(
    definitions: Mapping[str, Definition],
    settings: Settings,
    attached: bool,
    lock: int,
    listener: socket.socket,
    owner: socket.socket,
    events: EventsFile | None,
) -> NoReturn:
    try:
        leave_caller(
            PROCESS_NAME,
            settings.state.crash_log,
            [lock, listener.fileno(), owner.fileno(), *([events.descriptor] if events else [])],
        )
        kernel.withhold_capabilities()
        supervisor = Supervisor(settings, events)
        asyncio.new_event_loop().run_until_complete(supervisor.run(definitions, listener, owner, attached))
        # Before the connections close, so that an `up` which follows `down` finds it free.
        fcntl.flock(lock, fcntl.LOCK_UN)
        os._exit(0)
    except LiteShieldError as error:
        owner.sendall(encode(error_notice(error)))
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(1)


def leave_caller(name: str, crash_log: Path, kept: list[int]) -> None:
    detach(kept)
    with open(crash_log, "ab", opener=private) as log:
        os.dup2(log.fileno(), 2)
    reset_signals()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    kernel.name_process(name)
    # A collection writes to every object that it visits, which would copy the pages shared with the manager's forks.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
