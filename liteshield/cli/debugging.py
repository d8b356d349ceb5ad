"""`run --gdb`: waits for GDB to connect, and gives its connection to the sandbox."""

import fcntl
import os
import re
import shlex
import socket
import sys
from contextlib import suppress

from liteshield.compiler.launching import with_debugger
from liteshield.compiler.plan import Plan
from liteshield.doctor.kvm import check_kvm
from liteshield.errors import LiteShieldError, printable
from liteshield.manager.authentication import Peer
from liteshield.system import sockets

_PATIENCE = 10.0
_LONGEST_PACKET = 1 << 14


def wait_for_debugger(plan: Plan, path: str) -> Plan:
    if plan.engine != "kvm":
        raise LiteShieldError(f"--gdb needs the kvm engine, and this is the {plan.engine} engine", "add --engine kvm")
    if (check := check_kvm()).status != "ok":
        raise LiteShieldError(f"cannot use {check.detail}", check.fix)
    with socket.socket(socket.AF_UNIX) as listener:
        _bind_privately(listener, path)
        try:
            listener.listen(1)
            print(
                printable(f"liteshield: waiting for: gdb -ex {shlex.quote(f'target remote {path}')}"), file=sys.stderr
            )
            connection = _accept_debugger(listener)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)
    with connection:
        return with_debugger(plan, fcntl.fcntl(connection, fcntl.F_DUPFD, 3))


def _accept_debugger(listener: socket.socket) -> socket.socket:
    while True:
        connection, _ = listener.accept()
        with suppress(OSError), Peer(connection) as peer:
            if peer.looks_unconfined() and _repeats_first_packet(connection, peer):
                connection.settimeout(None)
                return connection
        connection.close()
        message = "a client of --gdb is refused, because it is in a sandbox or does not answer as GDB does"
        hint = "run GDB outside any sandbox, and not under no_new_privs"
        print(LiteShieldError(message, hint).as_text("warning"), file=sys.stderr)


def _repeats_first_packet(connection: socket.socket, peer: Peer) -> bool:
    """GDB sends a packet again if it is told that the checksum was wrong."""
    connection.settimeout(_PATIENCE)
    received = b""
    while not re.search(rb"#..\Z", received):
        if len(received) > _LONGEST_PACKET or not (part := connection.recv(_LONGEST_PACKET)):
            return False
        received += part
    peer.prompt(b"-")
    return peer.answers_prompt()


def _bind_privately(listener: socket.socket, path: str) -> None:
    """Whoever connects can read the workload's memory, with its secrets."""
    if not path:
        raise LiteShieldError("--gdb needs a path", "name a socket to create, as in --gdb ./gdb.sock")
    try:
        sockets.bind_privately(listener, path)
    except OSError as error:
        cause = "it exists" if os.path.lexists(path) else error.strerror or str(error)
        hint = "give --gdb a new name of under 108 bytes, in a folder that you can write to"
        raise LiteShieldError(f"cannot listen on {path}: {cause}", hint) from error
