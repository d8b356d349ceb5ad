"""Sends seeded bytes on one connection, prints how many the socket has accepted, and exits at once.

    send_and_exit.py SIZE|full listen PORT
    send_and_exit.py SIZE|full connect HOST PORT

With `full` it sends until every buffer on the way is full.
"""

import os
import random
import select
import socket
import sys

BLOCK = random.Random(0).randbytes(65521)  # a prime, so that no lost buffer goes unnoticed
MOST = 64 << 20

amount, way, *address = sys.argv[1:]
if way == "listen":
    connection = socket.create_server(("", int(address[0]))).accept()[0]
else:
    connection = socket.create_connection(address)
connection.setblocking(False)
size, patience = (MOST, 1) if amount == "full" else (int(amount), None)
sent = 0
while sent < size and select.select([], [connection], [], patience)[1]:
    sent += connection.send(BLOCK[sent % len(BLOCK) :][: size - sent])
print(sent, flush=True)
os._exit(0)
