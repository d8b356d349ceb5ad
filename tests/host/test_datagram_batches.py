"""The host engine relays datagrams as the workload's kernel would have sent them."""

import socket

from tests.support.bundles import Sandbox
from tests.support.runner import TIMEOUT

UDP_SEGMENT = 103


def test_a_batch_arrives_as_separate_datagrams(sandbox: Sandbox) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(TIMEOUT)
        port = server.getsockname()[1]
        script = f"""
import socket
client = socket.socket(type=socket.SOCK_DGRAM)
client.setsockopt(socket.IPPROTO_UDP, {UDP_SEGMENT}, 1000)
client.sendto(bytes(2500), ("host.liteshield.internal", {port}))
"""
        runner = sandbox(engine="host", network={"mode": "proxy", "allow": [f"host:{port}/udp"]})
        assert runner.run("python3", "-c", script).output == ""
        assert [len(server.recv(9999)) for _ in range(3)] == [1000, 1000, 500]
