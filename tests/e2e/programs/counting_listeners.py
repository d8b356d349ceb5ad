"""Runs a command beside listeners in a private network namespace, and then prints what reached them.

    unshare -rn python3 counting_listeners.py COMMAND...

192.0.2.1:7001 is "allowed". TCP to 192.0.2.2:7001 or to port 7002, and UDP to either port, is "forbidden".
192.0.2.1:7003 never answers, because its backlog is full. UDP 192.0.2.1:7004 keeps writing to its first client.
"""

import os
import select
import socket
import struct
import subprocess
import sys
import threading
import time


def serve(listener: socket.socket, command: subprocess.Popen[bytes]) -> int:
    """Counts the clients until the command has ended and none waits in the backlog.

    Waits for each client's end and answers with a reset, so that no port stays in TIME_WAIT.
    """
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    count, clients, events, end = 0, {}, select.epoll(), os.pidfd_open(command.pid)
    events.register(listener, select.EPOLLIN)
    events.register(end, select.EPOLLIN)
    while command.poll() is None or select.select([listener], [], [], 0)[0]:
        for fd, _ in events.poll():
            if fd == listener.fileno():
                client = listener.accept()[0]
                count += 1
                clients[client.fileno()] = client
                events.register(client, select.EPOLLRDHUP)
            elif fd != end:
                clients.pop(fd).close()
    return count


def chatter(server: socket.socket) -> None:
    client = server.recvfrom(1)[1]
    for _ in range(30000):
        server.sendto(b"x", client)
        time.sleep(0.001)


def main() -> int:
    script = "link set lo up\naddress add 192.0.2.1 dev lo\naddress add 192.0.2.2 dev lo\n"
    subprocess.run(["ip", "-batch", "-"], input=script, text=True, check=True)
    allowed = socket.create_server(("192.0.2.1", 7001), backlog=4096)
    talker = socket.socket(type=socket.SOCK_DGRAM)
    talker.bind(("192.0.2.1", 7004))
    threading.Thread(target=chatter, args=(talker,), daemon=True).start()
    forbidden = [socket.create_server(address) for address in (("192.0.2.2", 7001), ("0.0.0.0", 7002))]
    for port in (7001, 7002):
        forbidden.append(socket.socket(type=socket.SOCK_DGRAM))
        forbidden[-1].bind(("0.0.0.0", port))
    with socket.create_server(("192.0.2.1", 7003), backlog=0) as full, socket.create_connection(full.getsockname()):
        command = subprocess.Popen(sys.argv[1:])
        allowed_clients = serve(allowed, command)
    print(f"allowed: {allowed_clients}\nforbidden: {len(select.select(forbidden, [], [], 0)[0])}")
    return command.returncode


if __name__ == "__main__":
    sys.exit(main())
