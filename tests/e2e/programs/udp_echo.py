"""Binds each HOST:PORT, and answers a datagram with its source's address and itself, until its input ends."""

import socket
import sys
import threading


def serve(server: socket.socket) -> None:
    for _ in range(10_000):
        data, client = server.recvfrom(65536)
        server.sendto(f"{client[0]} ".encode() + data, client)


for place in sys.argv[1:]:
    host, _, port = place.rpartition(":")
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    bound.bind((host, int(port)))
    threading.Thread(target=serve, args=(bound,), daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
