"""Listens at each HOST:PORT, /PATH or @NAME until its input ends. Greets a client with the port or name, and echoes."""

import contextlib
import socket
import sys
import threading


def greet_and_echo(client: socket.socket, greeting: str) -> None:
    with client, contextlib.suppress(ConnectionError):
        client.sendall(f"{greeting}\n".encode())
        while data := client.recv(65536):
            client.sendall(data)


def serve(server: socket.socket, greeting: str) -> None:
    for _ in range(1000):
        threading.Thread(target=greet_and_echo, args=(server.accept()[0], greeting), daemon=True).start()


for place in sys.argv[1:]:
    host, _, port = place.rpartition(":")
    if host:
        listener = socket.create_server((host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    else:
        listener = socket.create_server(place.replace("@", "\0"), family=socket.AF_UNIX)
    threading.Thread(target=serve, args=(listener, port), daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
