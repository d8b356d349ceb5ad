"""The one thread whose event loop serves every `Sandbox` of the process."""

import asyncio
import functools
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

Result = TypeVar("Result")

_starting = threading.Lock()


@functools.cache
def _loop_of(_pid: int) -> asyncio.AbstractEventLoop:
    """A fork has no threads but its own, so it starts another."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="liteshield", daemon=True).start()
    return loop


def shared_loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _loop_of(os.getpid())


def call(job: Coroutine[Any, Any, Result]) -> Result:
    """Ctrl-C cancels the job."""
    future = asyncio.run_coroutine_threadsafe(job, shared_loop())
    try:
        return future.result()
    except BaseException:
        future.cancel()
        raise
