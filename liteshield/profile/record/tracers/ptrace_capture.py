"""Copies from a stopped task what a call's `Capture` asks for, as probe.bpf.c does in the kernel."""

import socket

from liteshield.profile.record import captures
from liteshield.profile.record.addresses import SOCKET_TYPE_MASK, Endpoint, parse_address
from liteshield.profile.record.captures import NO_ARGUMENT, Capture, Kind
from liteshield.profile.record.events import Call
from liteshield.system import tracee

_MSG_IOV_OFFSET = 16


class Capturer:
    """Serves the threads of one process."""

    def __init__(self) -> None:
        self._watched: dict[int, Kind] = {}
        """For a socket, the kind of call that is still of interest."""

    def capture(self, task: int, entry: tracee.Entry, result: int) -> Call | None:
        rule = captures.captures().get(entry.number)
        if rule is None or (result < 0 and -result != rule.telling_error):
            return None
        data = self._copy(task, rule, entry.arguments, result)
        return None if data is None else Call(task, entry.number, entry.arguments, result, *data)

    def _copy(self, task: int, rule: Capture, arguments: list[int], result: int) -> tuple[bytes, ...] | None:
        fd = arguments[0] & 0xFFFFFFFF
        address = 0 if rule.first == NO_ARGUMENT else arguments[rule.first]
        match rule.kind:
            case Kind.PLAIN:
                return ()
            case Kind.PATHS | Kind.OPEN_HOW:
                if rule.kind == Kind.OPEN_HOW:
                    arguments[2] = tracee.read_word(task, arguments[2])
                first = tracee.read_path(task, address)
                if rule.second != NO_ARGUMENT:
                    return first, tracee.read_path(task, arguments[rule.second])
                return (first,) if first or not address else None
            case Kind.EXEC:
                return (tracee.executed_path(task),)
            case Kind.FCNTL if arguments[1] & 0xFFFFFFFF in (captures.F_DUPFD, captures.F_DUPFD_CLOEXEC):
                return ()
            case Kind.SOCKET:
                if fd in (socket.AF_INET, socket.AF_INET6) and arguments[1] & SOCKET_TYPE_MASK == socket.SOCK_DGRAM:
                    self._watched[result] = Kind.SEND
                return ()
            case Kind.ADDRESS:
                size = min(arguments[2] & 0xFFFFFFFF, captures.ADDRESS_SIZE)
                return (self._noting_name_server(fd, tracee.read(task, arguments[1], size)),)
            case Kind.OWN_ADDRESS:
                return (tracee.read(task, arguments[1], captures.ADDRESS_SIZE),)
            case Kind.SEND if self._watched.get(fd) == Kind.SEND:
                del self._watched[fd]
                address = tracee.read_word(task, address) if rule.second == 1 else address
                target = tracee.read(task, address, captures.ADDRESS_SIZE) if address else b""
                return (self._noting_name_server(fd, target),)
            case Kind.RECEIVE if self._watched.get(fd) == Kind.RECEIVE:
                if rule.second == 1:
                    address = tracee.read_word(task, tracee.read_word(task, address + _MSG_IOV_OFFSET))
                return (tracee.read(task, address, result),)
            case Kind.CLOSE:
                self._watched.pop(fd, None)
        return None

    def _noting_name_server(self, fd: int, address: bytes) -> bytes:
        target = parse_address(address)
        if isinstance(target, Endpoint) and target.port == captures.NAME_SERVER_PORT:
            self._watched[fd] = Kind.RECEIVE
        return address
