"""Ends TCP connections in each way, or says what the other side sees of that.

    endings.py act|observe listen PORT
    endings.py act|observe connect HOST PORT

Both sides go through the same scenes, each on a connection of its own. Each prints what it has learned.
"""

import select
import socket
import struct
import sys

LARGE = 700_000  # more than a ring holds
PATIENCE = 20


def outcome(connection):
    """How much arrives, and how it ends."""
    size = 0
    try:
        while data := connection.recv(65536):
            size += len(data)
    except ConnectionResetError:
        return f"{size} bytes, reset"
    return f"{size} bytes, end"


def await_event(connection, event):
    poller = select.poll()
    poller.register(connection, event)
    assert poller.poll(PATIENCE * 1000)


def abort_on_close(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def write_until_refused(connection):
    try:
        for _ in range(10_000):
            connection.sendall(bytes(65536))
    except ConnectionError:
        return "refused"
    return "never refused"


def act_close(connection):
    connection.recv(1)
    connection.sendall(bytes(LARGE))


def act_half_close(connection):
    connection.sendall(bytes(LARGE))
    connection.shutdown(socket.SHUT_WR)
    return outcome(connection)


def observe_half_close(connection):
    seen = outcome(connection)
    connection.sendall(bytes(LARGE))
    return seen


def act_abort(connection):
    connection.recv(1)
    connection.sendall(b"sorry")
    abort_on_close(connection)


def act_close_unread(connection):
    await_event(connection, select.POLLIN)


def speak_then_listen(connection):
    connection.sendall(b"!")
    return outcome(connection)


def act_refuse_upload(connection):
    connection.recv(1)
    connection.sendall(b"too large")


def observe_refused_upload(connection):
    return write_until_refused(connection), connection.recv(100)


def act_half_close_then_abort(connection):
    connection.shutdown(socket.SHUT_WR)
    connection.recv(1)
    abort_on_close(connection)


def observe_half_close_then_abort(connection):
    return outcome(connection), write_until_refused(connection)


def act_close_before_a_write(connection):
    connection.recv(1)
    connection.sendall(bytes(30_000))


def observe_close_before_a_write(connection):
    connection.sendall(b"!")
    await_event(connection, select.POLLRDHUP)
    return write_until_refused(connection), outcome(connection)


SCENES = {
    "close": (act_close, speak_then_listen),
    "half close": (act_half_close, observe_half_close),
    "abort": (act_abort, speak_then_listen),
    "close with unread bytes": (act_close_unread, speak_then_listen),
    "answer, then close on an upload": (act_refuse_upload, observe_refused_upload),
    "half close, then abort": (act_half_close_then_abort, observe_half_close_then_abort),
    "close before a write": (act_close_before_a_write, observe_close_before_a_write),
}


def main(role, way, *address):
    socket.setdefaulttimeout(PATIENCE)
    listener = socket.create_server(("", int(address[0]))) if way == "listen" else None
    print("ready", flush=True)
    for name, parts in SCENES.items():
        with listener.accept()[0] if listener else socket.create_connection(address) as connection:
            print(f"{name}: {parts[role == 'observe'](connection)}", flush=True)


main(*sys.argv[1:])
