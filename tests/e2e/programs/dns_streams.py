"""`dns_streams.py CASE` uses a TCP connection to the resolver in one way, and prints what comes of it."""

import socket
import struct
import sys
import time

A, TXT = 1, 16


def connect(host: str = "127.0.0.53") -> socket.socket:
    return socket.create_connection((host, 53), timeout=30)


def query(identity: int, name: str, kind: int = A) -> bytes:
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    message = struct.pack("!6H", identity, 0x100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)
    return struct.pack("!H", len(message)) + message


def receive(client: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size and (part := client.recv(size - len(data))):
        data += part
    return data


def reply(client: socket.socket) -> str:
    """Its ID, its status and how many records it has, or how the stream has ended."""
    try:
        if not (prefix := receive(client, 2)):
            return "end"
    except ConnectionResetError:
        return "reset"
    identity, flags, _, count = struct.unpack_from("!4H", receive(client, int.from_bytes(prefix)))
    return f"{identity}:{flags & 15}:{count}"


def ahead() -> None:
    """The replies are more than any buffer on the way holds."""
    client = connect()
    client.sendall(query(1, "many.example.org", TXT) * 12 + query(2, "example.org") + query(3, "db.example.org"))
    client.shutdown(socket.SHUT_WR)
    time.sleep(0.3)
    print(*(reply(client) for _ in range(15)))


def bytewise() -> None:
    client = connect("::1")
    for byte in query(1, "db.example.org"):
        client.send(bytes([byte]))
        time.sleep(0.002)
    print(reply(client))


def nonsense() -> None:
    for data in (b"\0\0", b"\0\3abc", b"\xff" * 65537):
        client = connect("127.0.0.1")
        client.sendall(data)
        print(reply(client))


def failing() -> None:
    """A server that stalls holds up no other lookup, and its failure reaches no later connection."""
    with connect() as abandoned:
        abandoned.sendall(query(1, "stalled.example.org", TXT))
        time.sleep(0.1)
    time.sleep(0.1)
    stalled, other = connect(), connect()
    stalled.sendall(query(2, "stalled.example.org", TXT))
    other.sendall(query(3, "broken.example.org", TXT) + query(4, "db.example.org"))
    print(reply(other), reply(other), reply(stalled))


def many() -> None:
    replies = set()
    for _ in range(300):
        with connect() as client:
            client.sendall(query(1, "db.example.org"))
            replies.add(reply(client))
    print(*replies)


def leaving() -> None:
    connect().sendall(query(1, "stalled.example.org", TXT) * 100)
    print("left")


def serving() -> None:
    client = connect()
    client.sendall(query(1, "db.example.org"))
    print(reply(client))
    with socket.create_server(("", 53)) as server, connect() as own:
        own.sendall(b"own")
        print(server.accept()[0].recv(3).decode())


def idle() -> None:
    client = connect()
    client.send(b"\0")
    print(reply(client))


globals()[sys.argv[1]]()
