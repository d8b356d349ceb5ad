"""The sockets through which a manager starts commands in a sandbox, and whether a plan lets it."""

import os
import socket
from contextlib import ExitStack, suppress

from liteshield.compiler.plan import Plan
from liteshield.compiler.record_table import record
from liteshield.compiler.records import encode_records
from liteshield.errors import LiteShieldError
from liteshield.system import kernel

_NEEDED_CALLS = (("clone", "fork", "vfork"), ("execve",), ("setsid",), ("wait4", "waitid"))
"""One of each, for the host calls that they bring."""
_NOTICE_ROOM = 1 << 20


def obstacle(plan: Plan) -> LiteShieldError | None:
    """A command runs under the workload's own filter, and never widens it."""
    if plan.engine == "host":
        return LiteShieldError("the host engine cannot start a command inside a sandbox", "use the userspace engine")
    served = {decision.syscall.name for decision in plan.decisions if decision.served}
    if missing := [names[0] for names in _NEEDED_CALLS if served.isdisjoint(names)]:
        message = f"no command can start in this sandbox, because its policy refuses {' and '.join(missing)}"
        return LiteShieldError(message, "allow that under `syscalls`, if the workload may start programs too")
    return None


class Link:
    """Launch the sandbox with `records` and `descriptors`, and then call `launched`."""

    def __init__(self) -> None:
        with ExitStack() as ours, ExitStack() as theirs:
            self.commands, commands = socket.socketpair()
            ours.enter_context(self.commands)
            theirs.enter_context(commands).setblocking(False)
            self.notices, notices = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            ours.enter_context(self.notices)
            theirs.enter_context(notices).setblocking(False)
            notices.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _NOTICE_ROOM)
            owner = kernel.pidfd_open(os.getpid())
            theirs.callback(os.close, owner)
            self.descriptors = (commands.fileno(), notices.fileno(), owner)
            names = ("socket_fd", "notices_fd", "owner_fd")
            self.records = encode_records([record("commands", **dict(zip(names, self.descriptors, strict=True)))])
            self._ours, self._theirs = ours.pop_all(), theirs.pop_all()

    def launched(self) -> None:
        self._theirs.close()

    def hang_up(self) -> None:
        """Ends the sandbox, also if a fork of this process holds the socket too."""
        with suppress(OSError):
            self.commands.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._theirs.close()
        self._ours.close()
