"""Inside outside_network.py: starts a server, and asks its published ports from another address how they see that.

remote_clients.py COMMAND...
"""

import socket
import subprocess
import sys

SERVER = """
import socket
stream = socket.create_server(("127.0.0.1", 8080))
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.bind(("", 8080))
print(flush=True)
client, peer = stream.accept()
client.sendall(str(peer).encode())
peer = datagrams.recvfrom(9)[1]
datagrams.sendto(str(peer).encode(), peer)
"""

with subprocess.Popen([*sys.argv[1:], "python3", "-c", SERVER], stdout=subprocess.PIPE) as server:
    assert server.stdout.readline()
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        with socket.socket(type=kind) as client:
            client.settimeout(20)
            client.bind(("198.51.100.7", 4321))
            client.connect(("192.0.2.1", 18080))
            if kind == socket.SOCK_DGRAM:
                client.send(b"x")
            print(client.recv(99).decode())
sys.exit(server.returncode)
