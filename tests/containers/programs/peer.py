"""`tcp|udp ADDRESS PORT` prints a server's echo or the error. `dns ADDRESS` gives each dotted name that address."""

import errno
import socket
import sys

kind, address, *port = sys.argv[1:]
with socket.socket(type=socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM) as own:
    if kind == "dns":
        own.bind((address, 53))
        print("ready", flush=True)
        while True:
            query, client = own.recvfrom(512)
            question = query[12 : query.index(b"\0", 12) + 5]
            is_known = question[1 + question[0]] != 0
            is_for_v4 = is_known and question.endswith(b"\0\1\0\1")
            record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton(address)
            counts = b"\0\1\0" + bytes([is_for_v4]) + bytes(4)
            own.sendto(
                query[:2] + (b"\x81\x80" if is_known else b"\x81\x83") + counts + question + record * is_for_v4, client
            )
    try:
        own.settimeout(20)
        own.connect((address, int(*port)))
        own.send(b"echo")
        print(own.recv(100).decode())
    except OSError as error:
        print(errno.errorcode[error.errno])
