"""Sends a datagram to each HOST:PORT, from a connected socket and from a shared one. Prints the answer or error."""

import errno
import socket
import sys

shared = {family: socket.socket(family, socket.SOCK_DGRAM) for family in (socket.AF_INET, socket.AF_INET6)}
for target in sys.argv[1:]:
    host, _, port = target.rpartition(":")
    family, *_, address = socket.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_DGRAM)[0]
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as connected:
            connected.settimeout(20)
            connected.connect(address)
            connected.send(b"x")
            answer = connected.recv(100)
        shared[family].sendto(b"x", address)
        assert shared[family].recvfrom(100) == (answer, address)
        print(answer.decode())
    except OSError as error:
        print(errno.errorcode[error.errno])
