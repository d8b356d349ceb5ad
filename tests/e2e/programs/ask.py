"""`ask.py NAME:TYPE[:LIMIT]...` prints the status of each DNS reply, and its records' times to live and data."""

import socket
import struct
import sys

TRUNCATED = 0x200


def ask(name: str, kind: int, limit: int = 0) -> str:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    question = labels + struct.pack("!BHH", 0, kind, 1)
    options = struct.pack("!BHHIH", 0, 41, limit, 0, 0) if limit else b""
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(20)
        client.sendto(struct.pack("!6H", 77, 0x100, 1, 0, 0, bool(limit)) + question + options, ("127.0.0.53", 53))
        reply = client.recv(4096)
    identity, flags, _, count = struct.unpack_from("!4H", reply)
    assert (identity, reply[12 : 12 + len(question)]) == (77, question)
    words, offset = ["truncated" if flags & TRUNCATED else f"status {flags & 15}"], 12 + len(question)
    for _ in range(count):
        seconds, size = struct.unpack_from("!IH", reply, offset + 6)
        words.append(f"{seconds} {reply[offset + 12 :][: min(size, 9)]!r}")
        offset += 12 + size
    return ", ".join(words)


for argument in sys.argv[1:]:
    name, *numbers = argument.split(":")
    print(ask(name, *map(int, numbers)))
