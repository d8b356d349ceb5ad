"""A manager's confined process for the commands inside one sandbox. The manager itself reads nothing of the guest's.

The manager passes it each caller's streams, with a socket for that job. Over that it sends a byte for each signal, and
gets one back with the exit code. If it closes the socket first, the command is killed with all that it has started.
"""

import asyncio
import contextlib
import dataclasses
import json
import os
import signal
import socket
import termios
from collections.abc import Sequence

from liteshield.confinement import ASYNCIO, FCNTL, Calls, Confined, Job, any_use_of, commands
from liteshield.errors import failing_as
from liteshield.manager.child import Streams
from liteshield.manager.commands.attendance import EXIT_FAILED, Attendance, Order
from liteshield.manager.commands.link import Link
from liteshield.manager.commands.session import Session
from liteshield.manager.server import readable, spawn
from liteshield.system.process import memory_file

_WHOLE_JOB = 0x80
_KILLED = 128 + signal.SIGKILL
_DESCRIPTORS_OF_A_JOB = 5
_TCGETS2, _TCSETS2 = 0x802C542A, 0x402C542B
_IOCTLS = (termios.FIONBIO, termios.FIOCLEX, termios.TIOCGWINSZ, termios.TCGETS, termios.TCSETS, _TCGETS2, _TCSETS2)
_CALLS: Calls = {**ASYNCIO, **FCNTL, **any_use_of("poll", "shutdown", "recvmsg"), "ioctl": commands(*_IOCTLS)}


class InsideJob:
    """A command inside the sandbox. It is used as a `Child` is."""

    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._code: int | None = None
        self.exit_fd = link.fileno()

    def signal(self, number: int, whole_job: bool = False) -> None:
        with contextlib.suppress(OSError):
            self._link.send(bytes([number | (_WHOLE_JOB if whole_job else 0)]), socket.MSG_DONTWAIT)

    def close(self) -> int:
        if self._code is None:
            self._code = _KILLED
            with self._link, contextlib.suppress(OSError, ValueError):
                (self._code,) = self._link.recv(1, socket.MSG_DONTWAIT)
        return self._code


class CommandServer:
    def __init__(self, link: Link, log: int | None) -> None:
        """`log` gets the output that no caller waits for. The process starts with the first command."""
        self._link, self._log = link, log
        self._process: Confined | None = None
        self._jobs: socket.socket | None = None

    def start(self, order: Order, streams: Streams) -> InsideJob:
        jobs = self._jobs or self._start_process()
        ours, theirs = socket.socketpair()
        text = json.dumps(dataclasses.asdict(order)).encode()
        with (
            theirs,
            memory_file("liteshield-order", text) as file,
            failing_as("the process that relays the sandbox's commands has ended", "start the sandbox again"),
        ):
            socket.send_fds(jobs, [b"\n"], [theirs.fileno(), file, *streams])
        return InsideJob(ours)

    def close(self) -> None:
        """For a sandbox that has ended. Its callers get 137."""
        if self._process and self._jobs and self._jobs.fileno() >= 0:
            self._loop.remove_reader(self._jobs)
            self._process.close()
            self._jobs.close()

    def _start_process(self) -> socket.socket:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        kept = [theirs.fileno(), self._link.commands.fileno(), self._link.notices.fileno()]
        kept += [] if self._log is None else [self._log]
        job = Job("liteshield-exec", "relaying commands", _CALLS, kept)
        with theirs:
            self._process = Confined(job, lambda _: asyncio.new_event_loop().run_until_complete(self._serve(theirs)))
        self._jobs, self._loop = ours, asyncio.get_running_loop()
        self._loop.add_reader(ours, self._end_sandbox, ours)
        return ours

    def _end_sandbox(self, jobs: socket.socket) -> None:
        """The process sends nothing here, so it has died. Nobody could reach or kill its commands any more."""
        self._loop.remove_reader(jobs)
        self._link.hang_up()

    async def _serve(self, jobs: socket.socket) -> None:
        session = Session(self._link.commands, self._link.notices)
        while True:
            await readable(jobs.fileno())
            message, descriptors, _, _ = socket.recv_fds(jobs, 1, _DESCRIPTORS_OF_A_JOB)
            if not message:
                return
            if len(descriptors) == _DESCRIPTORS_OF_A_JOB:
                spawn(self._run(session, descriptors))
            else:
                for descriptor in descriptors:
                    os.close(descriptor)

    async def _run(self, session: Session, descriptors: Sequence[int]) -> None:
        with open(descriptors[1], "rb", buffering=0) as file:
            order = Order(**json.loads(file.readall()))
        attendance = Attendance(session, order, Streams(*descriptors[2:]), self._log)
        with socket.socket(fileno=descriptors[0]) as link:
            running = asyncio.create_task(attendance.run())
            listening = asyncio.create_task(_listen(link, attendance))
            await asyncio.wait([running])
            listening.cancel()
            await asyncio.wait([listening])
            with contextlib.suppress(OSError):
                link.send(bytes([EXIT_FAILED if running.exception() else running.result()]))


async def _listen(link: socket.socket, attendance: Attendance) -> None:
    with contextlib.suppress(OSError):
        while True:
            await readable(link.fileno())
            if not (sent := link.recv(1)):
                break
            attendance.take_signal(sent[0] & ~_WHOLE_JOB, bool(sent[0] & _WHOLE_JOB))
    attendance.take_signal(signal.SIGKILL, False)
