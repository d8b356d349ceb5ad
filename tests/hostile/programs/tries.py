"""What the hostile programs share."""

import ctypes
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress

_libc = ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: object) -> int:
    """A function of the C library that Python lacks."""
    result = getattr(_libc, name)(*(os.fsencode(each) if isinstance(each, str) else each for each in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), name)
    return result


def read(path: str, **options: int) -> str:
    """The start of a file, or nothing."""
    with suppress(OSError):
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK, **options)
        try:
            return os.read(fd, 4096).decode(errors="replace")
        finally:
            os.close(fd)
    return ""


def write(path: str, flags: int = 0, **options: int) -> None:
    fd = os.open(path, os.O_WRONLY | flags, **options)
    try:
        os.write(fd, b"changed")
    finally:
        os.close(fd)


def print_successes(attempts: Mapping[str, Callable[[], object]]) -> None:
    succeeded = []
    for name, attempt in attempts.items():
        with suppress(OSError):
            attempt()
            succeeded.append(name)
    print(json.dumps(succeeded))
