"""Tells systemd how a `Type=notify` service is doing."""

import contextlib
import os
import socket


def notify(*assignments: str) -> None:
    """Does nothing outside such a service. If the message is lost, systemd's own timeouts apply."""
    address = os.environ.get("NOTIFY_SOCKET", "")
    if address.startswith(("/", "@")):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
            manager.settimeout(5)
            manager.sendto("\n".join(assignments).encode(), "\0" + address[1:] if address[0] == "@" else address)
