"""Chooses the rules for the name servers that the workload asked.

A client of the host's name servers needs none, since the sandbox's resolver takes their place. That answers only for
allowed names, so a workload that is a name server itself has to reach the real ones.
"""

import contextlib
import ipaddress
import re
from collections.abc import Callable, Collection
from pathlib import Path

from liteshield.profile.record.addresses import Address, Endpoint
from liteshield.profile.record.captures import NAME_SERVER_PORT
from liteshield.profile.record.notes import Notes

RESOLVER_SETTINGS = "/etc/resolv.conf"
_EVERYWHERE = {4: "0.0.0.0/0", 6: "[::/0]"}


def name_server_rules(
    asked: Collection[Address], is_name_server: bool, mentioned: Callable[[set[str]], set[str]], notes: Notes
) -> list[str]:
    """`mentioned` gives those of the addresses that are in the workload's command or in its files."""
    hosts = _hosts_name_servers()
    others = {address for address in asked if address not in hosts}
    learnt = {str(address) for address in others}
    if is_name_server and learnt - mentioned(learnt):
        message = "the workload follows referrals from one name server to the next, so it may reach port 53 anywhere"
        notes.add_lasting(message, "have it forward to one name server, and record again")
        targets = {f"{_EVERYWHERE[address.version]}:{NAME_SERVER_PORT}" for address in asked}
    else:
        # It turns to the host's next one when the first is down.
        needed = {*asked, *(hosts if hosts.intersection(asked) else ())} if is_name_server else others
        targets = {str(Endpoint(address, NAME_SERVER_PORT)) for address in needed if not address.is_loopback}
    # A long answer is asked for again over TCP.
    return [target + suffix for target in targets for suffix in ("", "/udp")]


def forwards_to_hosts(asked: Collection[Address]) -> bool:
    return not _hosts_name_servers().isdisjoint(asked)


def _hosts_name_servers() -> set[Address]:
    found = set()
    with contextlib.suppress(OSError):
        for text in re.findall(r"(?m)^nameserver[ \t]+([^\s%]+)", Path(RESOLVER_SETTINGS).read_text(errors="replace")):
            with contextlib.suppress(ValueError):
                found.add(ipaddress.ip_address(text))
    return found
