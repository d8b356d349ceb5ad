"""Plays the outside world in private network and mount namespaces, and runs a command beside it.

    unshare -rnm python3 outside_network.py COMMAND...

Every address below is on this namespace's loopback. Each TCP port greets a client with the address that it reached,
and echoes. Each UDP port answers with that address. The name server appends each question to ./questions,
and gives long answers only over TCP.
"""

import contextlib
import ipaddress
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

ADDRESSES = ["192.0.2.1", "192.0.2.2", "192.0.2.200", "198.51.100.7", "169.254.9.9", "2001:db8::1"]
NAMES = {
    "db.example.org": ["192.0.2.1", "2001:db8::1"],
    "a.b.example.org": ["192.0.2.2"],
    "twin.example.org": ["192.0.2.2"],
    "example.org": ["192.0.2.200"],
    "notexample.org": ["198.51.100.7"],
    "link.example.org": ["169.254.9.9"],
    "loop.example.org": ["127.0.0.1"],
    "short.second.test": ["192.0.2.2"],
    "db.example.org.first.test": ["198.51.100.7"],
    "missing.example.org.first.test": ["198.51.100.7"],
    "many.example.org": [*(f"198.18.{number // 250}.{number % 250}" for number in range(299)), "192.0.2.2"],
    "forty.example.org": [f"198.18.0.{number}" for number in range(40)],
}
# By name and type. The exchange's name points to the question's.
RECORDS = {
    ("db.example.org", 15): [b"\0\x0a\x04mail\xc0\x0c"],
    ("db.example.org", 16): [b"\x05hello", b"\x05again"],
    ("db.example.org", 65): [b"\0\x01\0"],
    ("_sql._tcp.db.example.org", 33): [struct.pack("!3H", 1, 2, 7001) + b"\x02db\x07example\x03org\0"],
    ("twin.example.org", 16): [b"\xc8" + b"x" * 200] * 4,
    ("many.example.org", 16): [b"\xff" + b"%03d" % number * 85 for number in range(240)],
    ("broken.example.org", 16): [b"\xc8" + b"x" * 200] * 9,
    ("stalled.example.org", 16): [b"\xc8" + b"x" * 200] * 9,
}
LARGEST_DATAGRAM = 1232
PORTS = (7001, 7002)


def answer(query: bytes) -> bytes:
    end, labels = 12, []
    while query[end]:
        labels.append(query[end + 1 : end + 1 + query[end]].decode())
        end += 1 + query[end]
    name, (kind,) = ".".join(labels).lower(), struct.unpack_from("!H", query, end + 1)
    with Path("questions").open("a") as log:
        print(name, file=log)
    if others := RECORDS.get((name, kind)):
        records = [b"\xc0\x0c" + struct.pack("!HHIH", kind, 1, 86400, len(data)) + data for data in others]
        return query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0) + query[12 : end + 5] + b"".join(records)
    found = [ipaddress.ip_address(text).packed for text in NAMES.get(name, [])]
    alias = b"\xc0\x0c" + struct.pack("!HHIH", 5, 1, 60, 6) + b"\x03cdn\xc0\x0c"
    records = [
        b"\x03cdn\xc0\x0c" + struct.pack("!HHIH", kind, 1, 60, len(address)) + address
        for address in found
        if len(address) == (4 if kind == 1 else 16)
    ]
    records = [alias, *records] if found else []
    header = query[:2] + struct.pack("!5H", 0x8180 if found else 0x8183, 1, len(records), 0, 0)
    return header + query[12 : end + 5] + b"".join(records)


def serve_names(server: socket.socket) -> None:
    for _ in range(1000):
        query, client = server.recvfrom(4096)
        reply = answer(query)
        if len(reply) > LARGEST_DATAGRAM:
            reply = reply[:2] + struct.pack("!5H", 0x8380, 1, 0, 0, 0) + reply[12 : reply.index(0, 12) + 5]
        server.sendto(reply, client)


def answer_on_stream(client: socket.socket) -> None:
    """The reply comes in two parts. For two names the second never does."""
    with client, contextlib.suppress(ConnectionError):
        query = client.recv(int.from_bytes(client.recv(2, socket.MSG_WAITALL)), socket.MSG_WAITALL)
        reply = answer(query)
        frame = len(reply).to_bytes(2) + reply
        client.sendall(frame[:101])
        time.sleep(60 if b"stalled" in query else 0.01)
        if b"broken" not in query:
            client.sendall(frame[101:])


def greet_and_echo(client: socket.socket) -> None:
    with client, contextlib.suppress(ConnectionError):
        client.sendall(f"{client.getsockname()[0].removeprefix('::ffff:')}\n".encode())
        while data := client.recv(65536):
            client.sendall(data)


def serve_clients(server: socket.socket, serve: Callable[[socket.socket], None]) -> None:
    for _ in range(1000):
        threading.Thread(target=serve, args=(server.accept()[0],), daemon=True).start()


def answer_datagrams(server: socket.socket) -> None:
    for _ in range(1000):
        server.sendto(server.getsockname()[0].encode(), server.recvfrom(1)[1])


def main() -> int:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for address in ADDRESSES:
        subprocess.run(["ip", "address", "add", address, "dev", "lo", *["nodad"] * (":" in address)], check=True)
    # Nothing listens at the first server, so every lookup also fails over.
    resolver = "nameserver 192.0.2.2\nnameserver 192.0.2.1\nsearch first.test second.test.\noptions rotate ndots:5\n"
    files = {"resolv.conf": resolver, "hosts": "198.51.100.7 listed.test\n"}
    for name, text in files.items():
        Path(name).write_text(text)
        subprocess.run(["mount", "--bind", name, f"/etc/{name}"], check=True)
    Path("questions").touch()
    names = socket.socket(type=socket.SOCK_DGRAM)
    names.bind(("192.0.2.1", 53))
    threading.Thread(target=serve_names, args=(names,), daemon=True).start()
    streams = socket.create_server(("192.0.2.1", 53))
    threading.Thread(target=serve_clients, args=(streams, answer_on_stream), daemon=True).start()
    for port in PORTS:
        server = socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
        threading.Thread(target=serve_clients, args=(server, greet_and_echo), daemon=True).start()
        for address in ("127.0.0.1", *ADDRESSES):
            server = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM)
            server.bind((address, port))
            threading.Thread(target=answer_datagrams, args=(server,), daemon=True).start()
    return subprocess.run(sys.argv[1:], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
