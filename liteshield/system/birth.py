"""Tells a file that the workload created from one that it only opened with O_CREAT."""

import struct
import time

from liteshield.system import libc

_STATX_BTIME = 0x800
_CLOCK_REALTIME_COARSE = 5


def now() -> int:
    """On the clock that stamps files, which lags the precise one."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


def existed_before(path: str, moment: int) -> bool:
    """False too if the file is gone, or its filesystem keeps no time of birth."""
    status = libc.buffer(256)
    try:
        libc.call("statx", libc.AT_FDCWD, path, 0, _STATX_BTIME, status)
    except OSError:
        return False
    mask, seconds, nanoseconds = struct.unpack_from("=I76xqI", status)
    return bool(mask & _STATX_BTIME and seconds * 10**9 + nanoseconds < moment)
