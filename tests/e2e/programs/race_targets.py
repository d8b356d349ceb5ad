"""Runs a command inside outside_network.py, beside two listeners that count their clients and a silent address.

    race_targets.py COMMAND...

The counts go to ./clients.
"""

import contextlib
import os
import select
import socket
import subprocess
import sys
from collections import deque
from pathlib import Path


def count_clients(servers: list[socket.socket], command: subprocess.Popen[bytes]) -> list[int]:
    """Returns once the command has ended and no client waits in a backlog."""
    counts = dict.fromkeys(servers, 0)
    held: deque[socket.socket] = deque(maxlen=200)
    end = os.pidfd_open(command.pid)
    for _ in range(1_000_000):
        select.select([end, *servers], [], [])
        waiting = select.select(servers, [], [], 0)[0]
        if not waiting:
            return list(counts.values())
        for server in waiting:
            with contextlib.suppress(ConnectionError):
                held.append(server.accept()[0])
            counts[server] += 1
    sys.exit("too many clients")


servers = [socket.create_server((address, 7003), backlog=4096) for address in ("192.0.2.1", "192.0.2.2")]
for change in ("link add void type veth", "link set void up", "link set veth0 up", "route add 192.0.2.99 dev void"):
    subprocess.run(["ip", *change.split()], check=True)
subprocess.run(["ip", "link", "set", "void", "arp", "off"], check=True)
with subprocess.Popen(sys.argv[1:]) as command:
    Path("clients").write_text(" ".join(map(str, count_clients(servers, command))))
sys.exit(command.returncode)
