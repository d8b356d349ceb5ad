"""`run --gdb`: waits for GDB to connect, and gives its connection to the sandbox."""

import fcntl
import os
import shlex
import socket
import sys
from contextlib import suppress

from liteshield.compiler.launching import with_debugger
from liteshield.compiler.plan import Plan
from liteshield.doctor.kvm import check_kvm
from liteshield.errors import LiteShieldError, printable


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
            connection, _ = listener.accept()
        finally:
            with suppress(FileNotFoundError):
                os.unlink(path)
    with connection:
        return with_debugger(plan, fcntl.fcntl(connection, fcntl.F_DUPFD, 3))


def _bind_privately(listener: socket.socket, path: str) -> None:
    """Whoever connects can read the workload's memory, with its secrets."""
    if not path:
        raise LiteShieldError("--gdb needs a path", "name a socket to create, as in --gdb ./gdb.sock")
    mask = os.umask(0o177)
    try:
        listener.bind(path)
    except OSError as error:
        cause = "it exists" if os.path.lexists(path) else error.strerror or str(error)
        hint = "give --gdb a new name of under 108 bytes, in a folder that you can write to"
        raise LiteShieldError(f"cannot listen on {path}: {cause}", hint) from error
    finally:
        os.umask(mask)
