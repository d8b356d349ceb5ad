"""What programs learn of the sandbox's network interfaces, each by its own library."""

import json
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.programs import Programs
from tests.support.settings import OTHER_MODES

pytestmark = pytest.mark.also_under(*OTHER_MODES)

WAY_OUT = {"mode": "proxy", "allow": ["host:9"]}


def test_a_second_interface_comes_with_a_way_out(sandbox: Sandbox) -> None:
    def listed(**keys: object) -> dict[str, list[str]]:
        links = json.loads(sandbox(**keys).run("ip", "-json", "address").output)
        return {link["ifname"]: [address["local"] for address in link["addr_info"]] for link in links}

    assert listed() == {"lo": ["127.0.0.1", "::1"]}
    assert listed(network=WAY_OUT) == {"lo": ["127.0.0.1", "::1"], "eth0": ["169.254.1.1", "fe80::1"]}


def test_interfaces_cannot_be_changed(sandbox: Sandbox) -> None:
    assert "Operation not permitted" in sandbox().run("ip", "link", "set", "lo", "down").stderr


def test_go_lists_them(sandbox: Sandbox, programs: Programs, sources: Path) -> None:
    output = sandbox(network=WAY_OUT).run(programs.go(sources / "interfaces.go")).output
    assert output == "lo [127.0.0.1/8 ::1/128]\neth0 [169.254.1.1/24 fe80::1/64]\n"


def test_a_program_can_listen_and_reach_itself_on_each_address(sandbox: Sandbox) -> None:
    script = """
import socket
for host in "169.254.1.1", "fe80::1%eth0":
    family, *_, address = socket.getaddrinfo(host, 0)[0]
    server = socket.create_server(address, family=family)
    client = socket.socket(family)
    client.connect(server.getsockname())
    print(server.accept()[1] == client.getsockname(), client.getsockname()[0])
"""
    assert sandbox(network=WAY_OUT).run("python3", "-c", script).output == "True 169.254.1.1\nTrue fe80::1\n"


def test_proc_lists_the_same_ipv6_addresses(sandbox: Sandbox) -> None:
    output = sandbox(network=WAY_OUT).shell("cd /proc/net && ls && cut -c 1-35 if_inet6").output
    names = ["dev", "if_inet6", "route", "tcp", "tcp6", "udp", "udp6", "unix"]
    assert output.splitlines() == [*names, f"{1:032x} 01", f"fe80{1:028x} 02"]


def test_proc_lists_the_same_interfaces_and_routes(sandbox: Sandbox) -> None:
    script = "awk 'NR > 2 {print $1, NF}' /proc/net/dev; awk '{print $1, $2}' /proc/net/route"
    assert sandbox().shell(script).output == "lo: 17\nIface Destination\n"
    assert sandbox(network=WAY_OUT).shell(script).output == "lo: 17\neth0: 17\nIface Destination\neth0 00000000\n"


def test_ss_and_netstat_list_the_sandboxs_own_sockets(sandbox: Sandbox) -> None:
    script = """
import socket, subprocess, sys
with socket.create_server(("127.0.0.1", 8000)), socket.create_server(("::1", 8001), family=socket.AF_INET6):
    subprocess.run(sys.argv[1:], check=True)
"""

    def listed(*command: str) -> list[list[str]]:
        return [line.split() for line in sandbox().run("python3", "-c", script, *command).output.splitlines()]

    lines = listed("ss", "--no-header", "-ltnp")
    assert [(line[0], line[3]) for line in lines] == [("LISTEN", "127.0.0.1:8000"), ("LISTEN", "[::1]:8001")]
    assert all('"python3"' in line[5] for line in lines)
    lines = listed("busybox", "netstat", "-ltn")[2:]
    assert [(line[5], line[3]) for line in lines] == [("LISTEN", "127.0.0.1:8000"), ("LISTEN", "::1:8001")]
