"""Runs a command inside outside_network.py, beside two listeners that count their clients and a silent address.

    race_targets.py COMMAND...

The counts go to ./clients.
"""

import contextlib
import socket
import subprocess
import sys
import threading
from pathlib import Path

counts = {"192.0.2.1": 0, "192.0.2.2": 0}


def count(server: socket.socket) -> None:
    held: list[socket.socket] = []
    for _ in range(1_000_000):
        with contextlib.suppress(ConnectionError):
            held = [*held[-200:], server.accept()[0]]
        counts[server.getsockname()[0]] += 1


for address in counts:
    threading.Thread(target=count, args=(socket.create_server((address, 7003), backlog=4096),), daemon=True).start()
for change in ("link add void type veth", "link set void up", "link set veth0 up", "route add 192.0.2.99 dev void"):
    subprocess.run(["ip", *change.split()], check=True)
subprocess.run(["ip", "link", "set", "void", "arp", "off"], check=True)
status = subprocess.run(sys.argv[1:], check=False).returncode
Path("clients").write_text(" ".join(map(str, counts.values())))
sys.exit(status)
