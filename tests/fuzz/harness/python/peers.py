"""An event loop for the gateway in which the harness plays every client and server, and moves the clock.

Each connection is a socket pair, with asyncio's own transports and TLS at the gateway's end. The loop stops whenever it
would sleep, so an input always takes the same course and never waits.
"""

import asyncio
import collections
import contextlib
import os
import selectors
import socket
import ssl

_READ_SIZE = 1 << 18


class Peer:
    """The harness's end of one connection. `sent` and `received` are without TLS."""

    def __init__(self, context=None, **tls_options):
        self._socket, self.far_end = socket.socketpair()
        self._socket.setblocking(False)
        self.far_end.setblocking(False)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context and context.wrap_bio(self._incoming, self._outgoing, **tls_options)
        self._unsent = bytearray()
        self.sent, self.received = bytearray(), bytearray()
        self.is_reading = True
        self._is_ending = False

    def send(self, data):
        self.sent += data
        if not self._tls:
            self._unsent += data
        elif data:
            with contextlib.suppress(ssl.SSLError):
                self._tls.write(data)

    def end(self):
        self._is_ending = True
        if self._tls:
            with contextlib.suppress(ssl.SSLError):
                self._tls.unwrap()

    def reset(self):
        """A socket pair is reset by closing one end while that has something to read."""
        with contextlib.suppress(OSError):
            self.far_end.send(b"\0")
        self.close()

    def close(self):
        self._socket.close()

    def exchange(self):
        """Returns whether any byte has moved."""
        if self._socket.fileno() < 0:
            return False
        has_read = self.is_reading and self._read()
        return self._write() or has_read

    def _read(self):
        try:
            data = self._socket.recv(_READ_SIZE)
        except OSError:
            data = b""
        if not self._tls:
            self.received += data
            return bool(data)
        self._incoming.write(data)
        with contextlib.suppress(ssl.SSLError):
            while piece := self._tls.read(_READ_SIZE):
                self.received += piece
        return bool(data)

    def _write(self):
        self._unsent += self._outgoing.read()
        with contextlib.suppress(OSError):
            if self._unsent:
                del self._unsent[: self._socket.send(self._unsent)]
                return True
            if self._is_ending:
                self._is_ending = False
                self._socket.shutdown(socket.SHUT_WR)
                return True
        return False


class _SleeplessSelector(selectors.PollSelector):
    def __init__(self, loop):
        super().__init__()
        self._loop = loop

    def select(self, timeout=None):
        events = super().select(0)
        if not events and timeout != 0:
            self._loop.next_timer = timeout
            self._loop.stop()
        return events


class Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_SleeplessSelector(self))
        self._now = 0.0
        self.next_timer = None
        """In how many seconds it is due."""
        self.arrivals = collections.defaultdict(asyncio.Queue)
        """For each listener, the sockets that it is to accept."""
        self.answer_call = None
        """A coroutine that takes a name and a port, and returns the `Peer` that is reached there."""
        self.peers, self.tasks, self.transports = [], [], []

    def time(self):
        return self._now

    def create_task(self, *arguments, **options):
        self.tasks.append(super().create_task(*arguments, **options))
        return self.tasks[-1]

    async def sock_accept(self, listener):
        return await self.arrivals[listener].get(), None

    async def connect_accepted_socket(self, *arguments, **options):
        transport, protocol = await super().connect_accepted_socket(*arguments, **options)
        self.transports.append(transport)
        return transport, protocol

    async def getaddrinfo(self, host, port, **_):
        return [(socket.AF_UNIX, socket.SOCK_STREAM, 0, "", (host, port))]

    async def sock_connect(self, connection, address):
        peer = await self.answer_call(*address)
        self.peers.append(peer)
        with peer.far_end:
            os.dup2(peer.far_end.fileno(), connection.fileno(), inheritable=False)
        peer.far_end = connection

    async def create_connection(self, *arguments, **options):
        transport, protocol = await super().create_connection(*arguments, **options)
        self.transports.append(transport)
        return transport, protocol

    def settle(self):
        """Runs until the gateway and every peer wait."""
        for peer in self.peers:
            peer.exchange()
        self.run_forever()
        while sum(peer.exchange() for peer in self.peers):
            self.run_forever()

    def wait(self, seconds):
        end = self._now + seconds
        while self.next_timer is not None and self._now + self.next_timer <= end:
            self._now += self.next_timer + 1e-6
            self.settle()
        self._now = max(end, self._now)
        self.settle()
