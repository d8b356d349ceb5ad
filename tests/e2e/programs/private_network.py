"""Runs a command in fresh network and mount namespaces, beside a name server and a TCP server of this script's.

Start it under `unshare --net --mount`. service.test is an alias of a name for 192.0.2.1, /etc/hosts gives
listed.test as 192.0.2.2, and 192.0.2.3 has no name. Port 7000 greets on all three and on the loopback.
"""

import fcntl
import socket
import struct
import subprocess
import sys
import tempfile
import threading

SIOCSIFFLAGS, SIOCSIFADDR, IFF_UP = 0x8914, 0x8916, 1
MOST_REQUESTS = 100
FILES = {
    "/etc/resolv.conf": "nameserver 127.0.0.1\n",
    "/etc/hosts": "127.0.0.1 localhost\n192.0.2.2 listed.test\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


def record(owner, kind, data):
    return owner + struct.pack("!HHIH", kind, 1, 60, len(data)) + data


def answer(server):
    for _ in range(MOST_REQUESTS):
        query, client = server.recvfrom(512)
        question = query[12 : query.index(b"\0", 12) + 5]
        known = question.startswith(b"\7service\4test\0")
        records = []
        if known and question.endswith(b"\0\1\0\1"):
            canonical = b"\4edge\4test\0"
            records = [record(b"\xc0\x0c", 5, canonical), record(canonical, 1, socket.inet_aton("192.0.2.1"))]
        header = query[:2] + struct.pack("!5H", 0x8180 if known else 0x8183, 1, len(records), 0, 0)
        server.sendto(header + question + b"".join(records), client)


def greet(server):
    for _ in range(MOST_REQUESTS):
        with server.accept()[0] as client:
            client.sendall(b"hello")


assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
names = socket.socket(type=socket.SOCK_DGRAM)
fcntl.ioctl(names, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
for host in (1, 2, 3):
    fcntl.ioctl(names, SIOCSIFADDR, struct.pack("16sH2x4B16x", b"lo:%d" % host, socket.AF_INET, 192, 0, 2, host))
for path, content in FILES.items():
    with tempfile.NamedTemporaryFile("w") as file:
        print(content, end="", file=file, flush=True)
        subprocess.run(["mount", "--bind", file.name, path], check=True)
names.bind(("127.0.0.1", 53))
threading.Thread(target=answer, args=[names], daemon=True).start()
threading.Thread(target=greet, args=[socket.create_server(("", 7000))], daemon=True).start()
sys.exit(subprocess.run(sys.argv[1:], check=False).returncode)
