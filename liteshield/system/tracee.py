"""The ptrace requests that the tracer makes, and reading a stopped task's memory."""

import errno
import os
import struct
from pathlib import Path
from typing import NamedTuple

from liteshield.system import libc

CONTINUE, DETACH, SYSCALL = 7, 17, 24
SEIZE, INTERRUPT, LISTEN = 0x4206, 0x4207, 0x4208
_GET_EVENT_MESSAGE, _GET_SYSCALL_INFO = 0x4201, 0x420E
_ENTRY = 1
_AT_EXECFN = 31
_PAGE_SIZE = 4096

_END_OF_MEMORY = 1 << 57
_buffer = libc.buffer(_PAGE_SIZE)


class Entry(NamedTuple):
    number: int
    arguments: list[int]


def request(operation: int, task: int, data: int = 0, address: int = 0) -> None:
    libc.call("ptrace", operation, task, address, data)


def event_message(task: int) -> int:
    request(_GET_EVENT_MESSAGE, task, libc.address(_buffer))
    return int(struct.unpack_from("Q", _buffer)[0])


def syscall_stop(task: int) -> Entry | int:
    """The call that the task is entering, or the result of the one that it is leaving."""
    request(_GET_SYSCALL_INFO, task, libc.address(_buffer), len(_buffer))
    operation, first, *arguments = struct.unpack_from("=B23xq5Q", _buffer)
    return Entry(first, arguments) if operation == _ENTRY else int(first)


def read(task: int, address: int, size: int) -> bytes:
    """At most a page, and less if the memory ends. Docker's default profile may refuse process_vm_readv."""
    if address >= _END_OF_MEMORY:
        raise OSError(errno.EFAULT, os.strerror(errno.EFAULT))
    with open(f"/proc/{task}/mem", "rb", buffering=0) as memory:
        found = os.pread(memory.fileno(), min(size, _PAGE_SIZE), address)
    if size and not found:
        raise ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH))
    return found


def read_word(task: int, address: int) -> int:
    return int.from_bytes(read(task, address, 8), "little")


def read_path(task: int, address: int) -> bytes:
    if not address:
        return b""
    text = read(task, address, _PAGE_SIZE - address % _PAGE_SIZE)
    if b"\0" not in text:
        text += read(task, address + len(text), _PAGE_SIZE)
    return text.partition(b"\0")[0]


def executed_path(task: int) -> bytes:
    vector = dict(struct.iter_unpack("QQ", Path(f"/proc/{task}/auxv").read_bytes()))
    return read_path(task, vector.get(_AT_EXECFN, 0))
