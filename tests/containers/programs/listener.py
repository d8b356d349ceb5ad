"""Listens and stops as its input says: `tcp ADDRESS PORT`, `udp ADDRESS PORT` or `close`. It echoes to clients."""

import contextlib
import errno
import select
import socket
import sys

held = []


def obey(kind, address="", port="0"):
    if kind == "close":
        while held:
            held.pop().close()
        return
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with contextlib.ExitStack() as failure:
        made = failure.enter_context(socket.socket(family, socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM))
        made.bind((address, int(port)))
        if kind == "tcp":
            made.listen()
        failure.pop_all()
    held.append(made)


def echo(server):
    if server.type == socket.SOCK_DGRAM:
        server.sendto(*server.recvfrom(100))
        return
    with server.accept()[0] as client:
        client.sendall(client.recv(100))


print("ready", flush=True)
while True:
    [source, *_], _, _ = select.select([sys.stdin, *held], [], [])
    if source is not sys.stdin:
        echo(source)
        continue
    try:
        obey(*sys.stdin.readline().split())
        print("done", flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
