"""What conformance cases cannot compare with the host: its settings forbid it, or the runtime refuses it."""

from pathlib import Path

from tests.support.bundles import Sandbox
from tests.support.programs import Programs


def test_the_loopback_answers_pings(sandbox: Sandbox, programs: Programs, sources: Path) -> None:
    result = sandbox().run("python3", programs.copy(sources / "pinger.py"))
    assert result.output == "('127.0.0.1', 0) 0 7 True EINVAL\n('::1', 0) 129 7 True EINVAL\n"
    assert result.stderr == ""


def test_an_unserved_option_is_named_and_one_that_linux_lacks_is_not_reported(sandbox: Sandbox) -> None:
    script = """
import socket
for level, name in (socket.SOL_SOCKET, 42), (socket.SOL_TCP, 36), (socket.IPPROTO_IPV6, 63):
    try:
        socket.socket(socket.AF_INET6).setsockopt(level, name, 1)
    except OSError as error:
        print(error.errno)
socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_IF, 1)
"""
    result = sandbox().run("python3", "-c", script)
    assert result.output.split() == ["92"] * 3
    assert "the socket option SO_PEEK_OFF" in result.stderr
    assert "the socket option TCP_INQ" in result.stderr
    assert result.stderr.count("unsupported:") == 2
