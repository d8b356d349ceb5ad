"""Starts the gateway, and takes the workload's connections. It runs until its sandbox is ended."""

import asyncio
import functools
import socket
import ssl
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from liteshield.gateway import certificates, launcher_pipe
from liteshield.gateway.exchanges import Exchanges
from liteshield.gateway.settings import FIRST_PORT, Host, StartError, read_hosts
from liteshield.gateway.streams import Stream
from liteshield.gateway.workload_side import HEAD_SECONDS

MAX_CONNECTIONS = 512
_ACCEPT_RETRY_SECONDS = 0.1
_LAST_BYTES_SECONDS = 300
"""For a client to read the end of a response after which its connection closes."""


@dataclass(frozen=True)
class _Site:
    host: Host
    listener: socket.socket
    context_for_clients: ssl.SSLContext | None
    context_for_server: Callable[[], ssl.SSLContext | None]


def main() -> None:
    sys.excepthook = lambda _kind, error, _trace: _say_fault(error)
    try:
        sites = _start()
    except StartError as error:
        launcher_pipe.say("error", *error.args)
        sys.exit(1)
    asyncio.run(_serve(sites))


def _start() -> list[_Site]:
    """The workload starts once the launcher has the files, so the ports listen before that."""
    authority = certificates.Authority()
    sites = [_open_site(host, port, authority) for port, host in enumerate(read_hosts(sys.argv[1:]), FIRST_PORT)]
    for content in authority.trust_files():
        launcher_pipe.send_file(content)
    return sites


def _open_site(host: Host, port: int, authority: certificates.Authority) -> _Site:
    listener = socket.create_server(("127.0.0.1", port), backlog=MAX_CONNECTIONS)
    listener.setblocking(False)
    if not host.uses_tls:
        return _Site(host, listener, None, lambda: None)
    context_for_server = functools.cache(functools.partial(certificates.context_for_server, host))
    if host.authority_file:
        context_for_server()  # Its faults show at the start. The public authorities are slow to load, so they wait.
    return _Site(host, listener, authority.context_for_clients(host), context_for_server)


async def _serve(sites: list[_Site]) -> None:
    asyncio.get_running_loop().set_exception_handler(_note_fault)
    connections: set[asyncio.Task[None]] = set()
    await asyncio.gather(*(_accept(site, connections) for site in sites))


async def _accept(site: _Site, connections: set[asyncio.Task[None]]) -> None:
    while True:
        try:
            client, _ = await asyncio.get_running_loop().sock_accept(site.listener)
        except OSError:
            await asyncio.sleep(_ACCEPT_RETRY_SECONDS)
            continue
        if len(connections) >= MAX_CONNECTIONS:
            launcher_pipe.report("unclear", f"{site.host.url}: {MAX_CONNECTIONS} connections are open already")
            client.close()
            continue
        task = asyncio.create_task(_serve_client(site, client))
        connections.add(task)
        task.add_done_callback(connections.discard)


async def _serve_client(site: _Site, client: socket.socket) -> None:
    context = site.context_for_clients
    try:
        _, stream = await asyncio.get_running_loop().connect_accepted_socket(
            Stream,
            client,
            ssl=context,
            ssl_handshake_timeout=HEAD_SECONDS if context else None,
            ssl_shutdown_timeout=_LAST_BYTES_SECONDS if context else None,
        )
    except OSError as error:
        _report_handshake(site.host, error)
        client.close()
        return
    serving = asyncio.create_task(Exchanges(site.host, site.context_for_server(), stream).serve())
    serving.add_done_callback(_note_end)
    await stream.closed
    serving.cancel()  # Nobody is left to take a response.


def _report_handshake(host: Host, error: OSError) -> None:
    """A client that only looks whether the port is open is no news, and another site's name has been reported."""
    reason = getattr(error, "reason", None)
    if isinstance(error, ConnectionAbortedError):
        launcher_pipe.report("unclear", f"{host.url}: its TLS handshake comes too slowly")
    elif reason == "HTTP_REQUEST":
        launcher_pipe.report("unclear", f"{host.url}: it is plain HTTP, and its rule lacks `tls: false`")
    elif reason and ("UNKNOWN_CA" in reason or "CERTIFICATE" in reason):
        message = f"a client of {host.url} does not trust the gateway's certificate"
        _warn(message, "give it the authorities in /run/gateway/authorities.pem")
    elif reason and reason != "CALLBACK_FAILED":
        launcher_pipe.report("unclear", f"{host.url}: its TLS handshake has failed ({reason})")


@functools.cache
def _warn(message: str, hint: str = "") -> None:
    launcher_pipe.say("warning", message, hint)


def _note_end(task: asyncio.Task[None]) -> None:
    """The loop would not hear of this task's fault, because it forgets that of a task which is cancelled afterwards."""
    if not task.cancelled():
        _note_fault(task.get_loop(), {"exception": task.exception()})


def _note_fault(_loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    if (error := context.get("exception")) and not isinstance(error, OSError):
        _say_fault(error)


def _say_fault(error: BaseException) -> None:
    """Only the kind and the place, because an exception's text may quote a header."""
    places = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    _warn(f"the gateway has met a fault of its own: {type(error).__name__} at {' '.join(places[-1:])}")
