"""Turns shared networks into `allow` rules, and `ports` into published ones."""

import re
from collections.abc import Iterator, Sequence

from liteshield.docker_compose.names import aliases_of
from liteshield.docker_compose.service import Service, Settings
from liteshield.docker_compose.value import Value
from liteshield.errors import quoted
from liteshield.policy.destinations import LAST_PORT

_RANGE = r"([0-9]{1,5})(?:-([0-9]{1,5}))?"
_SHORT = re.compile(r"(?:(?:(?P<address>.*):)?(?P<published>[^:]*):)?(?P<target>[^:/]+)(?:/(?P<protocol>\w+))?")
_MOST_PORTS = 256
_FIRST_UNPRIVILEGED_PORT = 1024
_BRIDGE = "com.docker.network.bridge."


class Member:
    """A service's place in the networks."""

    def __init__(self, service: Service, is_job: bool) -> None:
        self.service = service
        joined = _networks(service)
        self.networks = {name for name, each in joined.items() if _option(each, "enable_icc").flag(default=True)}
        """Those on which members reach each other."""
        self._outer = [each for each in joined.values() if not each["internal"].flag()]
        self._is_closed = bool(joined and not self._outer) or service["network_mode"].text() == "none"
        addresses = (_option(each, "host_binding_ipv4").text() for each in self._outer)
        self._address = next(filter(None, addresses), "0.0.0.0")
        self._targets: list[str] = []
        self._published = [port for entry in service["ports"].items() for port in self._publish(entry)]
        exposed = [(*entry.text().partition("/"), entry) for entry in service["expose"].items()]
        tcp = [_spelt(_ports(entry, text)) for text, _, protocol, entry in exposed if protocol in ("", "tcp")]
        self.ports = list(dict.fromkeys(tcp + self._targets)) if tcp or is_job else ["*"]
        """Those that others may reach. `ports` alone does not say which a server has inside."""

    def _publish(self, entry: Value) -> Iterator[str]:
        address, published, target, protocol = _parts(entry)
        inner = _ports(entry, target)
        if protocol == "tcp":
            self._targets.append(_spelt(inner))
        if self._is_closed:
            message = "{names} will publish nothing, as in Docker, for lack of a network that is not internal"
            self.service.note("note", message, entry.origin)
            return
        if published in ("", "0") or protocol not in ("tcp", "udp") or len(inner) > _MOST_PORTS:
            message = f"{{names}} will publish nothing without a host port, for SCTP or for over {_MOST_PORTS} ports"
            self.service.note("narrower", message, entry.origin, target)
            return
        outer = _ports(entry, published)
        if len(inner) not in (1, len(outer)):
            raise entry.error(f"the ranges {published} and {target} differ in length", "make them equally long")
        if outer[0] < _FIRST_UNPRIVILEGED_PORT:
            message = f"{{names}} will need root for a host port below {_FIRST_UNPRIVILEGED_PORT}, on most hosts"
            self.service.note("note", message, entry.origin, published)
        address = address or self._address
        address = f"[{address.strip('[]')}]" if ":" in address else address
        for host_port, port in zip(outer, inner, strict=False):
            yield f"{address}:{host_port}:{port}" + ("/udp" if protocol == "udp" else "")

    def settings(self, members: Sequence["Member"]) -> Settings:
        peers = [other for other in members if other is not self and other.networks & self.networks]
        self._say_what_differs(bool(peers))
        allow = [f"{peer.service.name}:{port}" for peer in peers for port in peer.ports]
        mode = "proxy" if allow or self._published else None
        return {"mode": mode, "publish": list(dict.fromkeys(self._published)), "allow": allow}

    def _say_what_differs(self, has_peers: bool) -> None:
        service, origin = self.service, self.service.stated.origin
        if self._outer:
            service.note("narrower", "{names} can reach nothing outside until `network.allow` names it", origin)
        if has_peers and self.ports == ["*"]:
            message = (
                "{names} can be reached by other services even on ports bound to the loopback; `expose` narrows it"
            )
            service.note("wider", message, origin)
        elif has_peers and self.ports:
            service.note("narrower", "{names} can be reached only on the TCP ports in `expose` and `ports`", origin)
        elif has_peers:
            service.note(
                "narrower", "{names} cannot be reached by other services: a job needs `expose` for that", origin
            )
        linked = [link.text().partition(":")[2] for link in service["links"].items()]
        for alias in filter(None, dict.fromkeys((*aliases_of(service), *linked))):
            if has_peers and alias.lower() != service.name:
                service.note("narrower", "the further name does not resolve for {names}", origin, alias)


def _networks(service: Service) -> dict[str, Value]:
    """The definition of each that it joins."""
    stated = service["network_mode"]
    if (mode := stated.text()) in ("", "default"):
        return {name: _definition(service, name) for name in service["networks"].entries() or ["default"]}
    if mode != "none":
        service.note("narrower", "{names} will share no network, whatever `network_mode` says", stated.origin, mode)
    return {}


def _definition(service: Service, name: str) -> Value:
    project = service.project
    if name == "default" and name not in project.sections["networks"]:
        return project.document["networks"][name]
    return project.definition("networks", name, service["networks"])


def _option(network: Value, name: str) -> Value:
    return network["driver_opts"][_BRIDGE + name]


def _parts(entry: Value) -> tuple[str, str, str, str]:
    """The host's address, its ports, the container's ports and the protocol."""
    if entry.is_mapping:
        for key in ("name", "mode", "app_protocol"):
            entry[key].ignore()
        protocol = entry["protocol"].text().lower() or "tcp"
        return entry["host_ip"].text(), entry["published"].text(), entry["target"].text(), protocol
    if not (match := _SHORT.fullmatch(entry.text())):
        raise entry.error(f"{quoted(entry.text())} is not a port", 'write [[HOST_IP:]HOST_PORT:]PORT, as in "8080:80"')
    return match["address"] or "", match["published"] or "", match["target"], (match["protocol"] or "tcp").lower()


def _ports(entry: Value, text: str) -> range:
    match = re.fullmatch(_RANGE, text)
    if not match or not 0 < int(match[1]) <= int(match[2] or match[1]) <= LAST_PORT:
        raise entry.error(f"{quoted(text)} is not a port or a range of ports", f"ports go from 1 to {LAST_PORT}")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _spelt(ports: range) -> str:
    return str(ports[0]) if len(ports) == 1 else f"{ports[0]}-{ports[-1]}"
