"""Turns the workload's use of sockets into `publish` and `allow`.

A TCP listener is published at each address that it bound. A destination is allowed by the name that the workload looked
up in DNS or /etc/hosts, and otherwise by its address. A TCP port of the loopback that is not the workload's own becomes
`host-as-localhost`, and a UDP port there becomes `host`, with a warning. A UDP socket that binds a fixed port is
published, unless it asks a name server. Any other UDP socket gets a rule for its first destination only.
"""

import contextlib
import socket
from collections import Counter, OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path

from liteshield.compiler.network import MAX_HOSTS_PORTS
from liteshield.policy.destinations import HOST_AS_LOCALHOST, HOST_NAME, parse_destination
from liteshield.profile.record.addresses import Address, Endpoint
from liteshield.profile.record.captures import NAME_SERVER_PORT
from liteshield.profile.record.dns import parse_answer, parse_hosts
from liteshield.profile.record.notes import Notes

HOSTS_FILE = "/etc/hosts"
SYSTEM_LOG = "/dev/log"
_MOST_ADDRESSES = 4096
_MOST_NAMES = 8
_SYSLOG_PORT = 514
_MOUNT_IT = "mount it with `sockets: true` if it is the host's and the program needs it"
_NO_WAY = "only unicast crosses the sandbox's boundary, so the program must do without it"

_Port = tuple[int, str]
"""A number, and "/udp" or nothing."""


@dataclass
class Socket:
    type: int
    bound: Endpoint | None = None
    peer: Endpoint | None = None

    def port(self, address: Endpoint) -> _Port:
        return address.port, "/udp" if self.type == socket.SOCK_DGRAM else ""


class NetworkUse:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._listeners: dict[_Port, set[Address]] = {}
        self._datagram_ports: Counter[Endpoint] = Counter()
        """How many sockets were bound there, less those that then turned out to be clients."""
        self._picked_ports: set[_Port] = set()
        """Those that the kernel chose, which differ in each run."""
        self._loopback_ports: set[_Port] = set()
        self._outside: set[tuple[str, _Port]] = set()
        self._unnamed: set[tuple[Endpoint, str]] = set()
        self._names: OrderedDict[Address, list[str]] = OrderedDict()
        self.own_unix_names: set[str] = set()
        self.name_servers: set[Address] = set()
        """Those that it asked, other than on the loopback."""
        self.serves = False
        self.uses_system_log = False

    def __len__(self) -> int:
        served = len(self._listeners) + len(self._datagram_ports)
        return served + len(self._loopback_ports) + len(self._outside) + len(self._unnamed)

    def conclude(self) -> None:
        """For when the workload has ended. The UDP sockets that are left are those of servers."""
        for address in self._datagram_ports:
            self.listen(Socket(socket.SOCK_DGRAM, address))

    @property
    def is_name_server(self) -> bool:
        return (NAME_SERVER_PORT, "/udp") in self._listeners

    @property
    def is_log_server(self) -> bool:
        return SYSTEM_LOG in self.own_unix_names or (_SYSLOG_PORT, "/udp") in self._listeners

    def bind(self, sock: Socket, address: Endpoint | str) -> None:
        if isinstance(address, str):
            if address == SYSTEM_LOG:
                self.serves = True
                hint = "have the host's programs send their lines to a published port"
                self._notes.add_lasting(f"the replay binds a {SYSTEM_LOG} that only its own processes reach", hint)
            if len(self.own_unix_names) < _MOST_ADDRESSES:
                self.own_unix_names.add(address)
            return
        sock.bound = address
        if sock.type == socket.SOCK_DGRAM and address.port:
            self._datagram_ports[address] += 1

    def listen(self, sock: Socket) -> None:
        self.serves = True
        if not sock.bound:
            return
        if not sock.bound.port:
            hint = "to reach it from outside, give the program a fixed port"
            self._notes.add("the workload listens on a port that the kernel picks, which is not published", hint)
            return
        self._listeners.setdefault(sock.port(sock.bound), set()).add(sock.bound.address)
        if not sock.bound.is_local:
            hint = "a sandbox has only a loopback: have the program listen on 0.0.0.0 or 127.0.0.1"
            self._notes.add(f"the workload listens on the host's address {sock.bound}", hint)

    def learn_own_address(self, sock: Socket, address: Endpoint) -> None:
        if not sock.peer and not (sock.bound and sock.bound.port):
            self._picked_ports.add(sock.port(address))

    def connect(self, sock: Socket, address: Endpoint | str) -> None:
        if isinstance(address, str):
            self.uses_system_log |= address == SYSTEM_LOG
            if address != SYSTEM_LOG and address not in self.own_unix_names:
                self._notes.add(f"the workload connects to the Unix socket {address}, which is not granted", _MOUNT_IT)
            return
        # Connecting a UDP socket sends nothing. The C library does it to sort addresses.
        sock.peer = address
        if sock.type == socket.SOCK_STREAM:
            self._reach(sock, address)
        elif address.port == NAME_SERVER_PORT:
            self.send_datagram(sock, address)  # From here on, a tracer reports only the answers.

    def send_datagram(self, sock: Socket, address: Endpoint | None) -> None:
        target = address or sock.peer
        if target and target.port == NAME_SERVER_PORT:
            self._take_for_client(sock)
        # What a server sends is taken for a reply, which publishing allows.
        if not target or (sock.bound and sock.bound.port):
            return
        if target.address.is_multicast or target.address.packed == b"\xff" * 4:
            self._notes.add(f"the workload sends UDP to {target}, which is not granted", _NO_WAY)
        else:
            self._reach(sock, target)

    def _take_for_client(self, sock: Socket) -> None:
        """A resolver draws the port of each query at random, and binds it."""
        if sock.bound and sock.bound.port != NAME_SERVER_PORT:
            self._datagram_ports -= Counter([sock.bound])
            sock.bound = None

    def _reach(self, sock: Socket, address: Endpoint) -> None:
        port = sock.port(address)
        if address.port == NAME_SERVER_PORT and not address.is_local and len(self.name_servers) < _MOST_ADDRESSES:
            self.name_servers.add(address.address)
        if address.port in (0, NAME_SERVER_PORT):
            return
        if address.is_local:
            self._loopback_ports.add(port)
        elif address.address in self._names:
            self._outside.update((name, port) for name in self._names[address.address])
        else:
            self._unnamed.add((address, port[1]))

    def receive_answer(self, message: bytes) -> None:
        # Over TCP, two bytes of length come first, in the same read or in one of their own.
        answer = parse_answer(message) or parse_answer(message[2:])
        if not answer or not _is_name(answer[0]):
            return
        name, addresses = answer
        for address in addresses:
            others = [other for other in self._names.pop(address, []) if other != name]
            self._names[address] = [name, *others][:_MOST_NAMES]
        while len(self._names) > _MOST_ADDRESSES:
            self._names.popitem(last=False)

    def publish(self) -> list[str]:
        published = [
            (Endpoint(address, port), suffix)
            for (port, suffix), bound in sorted(self._listeners.items())
            for address in _reachable_at(bound)
        ]
        if public := [f"{endpoint}{suffix}" for endpoint, suffix in published if not endpoint.address.is_loopback]:
            hint = "to serve this machine alone, write 127.0.0.1 in network.publish"
            self._notes.remark(
                f"other machines can reach the replay, as they could the workload, at {' '.join(public)}", hint
            )
        return [f"{endpoint}:{endpoint.port}{suffix}" for endpoint, suffix in published]

    def allow(self, command: Sequence[str], has_read_hosts_file: bool) -> list[str]:
        rules = {f"{name}:{port}{suffix}" for name, (port, suffix) in self._outside}
        hosts: dict[Address, list[str]] = {}
        if has_read_hosts_file:
            with contextlib.suppress(OSError):
                hosts = parse_hosts(Path(HOSTS_FILE).read_text(errors="replace"))
        for target, suffix in self._unnamed:
            spelled_out = any(str(target.address) in word for word in command)
            names = [] if spelled_out else list(filter(_is_name, hosts.get(target.address, ())))
            rules.update([f"{name}:{target.port}{suffix}" for name in names] or [f"{target}{suffix}"])
        for port, suffix in sorted(self._loopback_ports - self._listeners.keys() - self._picked_ports):
            if suffix or sum(rule.startswith(f"{HOST_AS_LOCALHOST}:") for rule in rules) == MAX_HOSTS_PORTS:
                rules.add(f"host:{port}{suffix}")
                hint = f"a sandbox has a loopback of its own: have the program connect to {HOST_NAME}"
                self._notes.add(f"the workload connects to port {port}{suffix} on the host's loopback", hint)
            else:
                rules.add(f"{HOST_AS_LOCALHOST}:{port}")
        return sorted(rules)


def _reachable_at(bound: set[Address]) -> list[Address]:
    """A socket on `::` takes IPv4 too, unless another has that. A published port is for one IP version."""
    if all(address.version == 6 for address in bound) and any(address.is_unspecified for address in bound):
        bound = bound | {IPv4Address(0)}
    whole = {address.version for address in bound if address.is_unspecified}
    needed = (address for address in bound if address.is_unspecified or address.version not in whole)
    return sorted(needed, key=lambda address: (address.version, address.packed))


def _is_name(text: str) -> bool:
    """A name server chooses this text, which must not come to mean a wildcard, a network or the host."""
    try:
        return "*" not in text and parse_destination(f"{text}:1").kind == "name"
    except ValueError:
        return False
