"""Usage: tcp_server.py BEHAVIOUR ADDRESS PORT CLIENTS. Prints "ready", serves that many clients at once, and exits."""

import hashlib
import random
import socket
import sys
import threading


def tell_peer(connection: socket.socket) -> None:
    host, port, *_ = connection.getpeername()
    connection.sendall(f"{host} {port}".encode())


def echo(connection: socket.socket) -> None:
    while data := connection.recv(65536):
        connection.sendall(data)


def digest_after_end(connection: socket.socket) -> None:
    with connection.makefile("rb") as stream:
        connection.sendall(hashlib.sha256(stream.read()).hexdigest().encode())


def end_then_listen(connection: socket.socket) -> None:
    connection.shutdown(socket.SHUT_WR)
    with connection.makefile() as stream:
        print(stream.read(), flush=True)


def send_seeded_bytes(connection: socket.socket) -> None:
    connection.sendall(random.Random(0).randbytes(8 << 20))


def serve(connection: socket.socket) -> None:
    behaviours = (tell_peer, echo, digest_after_end, end_then_listen, send_seeded_bytes)
    with connection:
        {function.__name__: function for function in behaviours}[behaviour](connection)


behaviour, address, port, clients = sys.argv[1:]
family = socket.AF_INET6 if ":" in address else socket.AF_INET
with socket.create_server((address, int(port)), family=family, dualstack_ipv6=address == "::") as listener:
    print("ready", flush=True)
    for _ in range(int(clients)):
        threading.Thread(target=serve, args=(listener.accept()[0],)).start()
