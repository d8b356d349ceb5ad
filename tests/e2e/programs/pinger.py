"""Pings the loopback in both families, and says what is right about each reply."""

import errno
import socket
import struct


def is_intact(message):
    padded = message + b"\0" * (len(message) % 2)
    return sum(struct.unpack(f"!{len(padded) // 2}H", padded)) % 0xFFFF == 0


for family, protocol, host, request in ((socket.AF_INET, 1, "127.0.0.1", 8), (socket.AF_INET6, 58, "::1", 128)):
    with socket.socket(family, socket.SOCK_DGRAM, protocol) as own:
        payload = bytes(range(251)) * 3
        own.sendto(struct.pack("!BBHHH", request, 0, 0, 0, 7) + payload, (host, 0))
        reply, source = own.recvfrom(2000)
        kind, _, _, identifier, sequence = struct.unpack("!BBHHH", reply[:8])
        envelope = socket.inet_pton(family, host) * 2 + struct.pack("!II", len(reply), 58) if protocol == 58 else b""
        is_right = identifier == own.getsockname()[1] and reply[8:] == payload and is_intact(envelope + reply)
        try:
            own.sendto(reply, (host, 0))
        except OSError as error:
            print(source[:2], kind, sequence, is_right, errno.errorcode[error.errno])
