"""What the gateway is told: the file that liteshield/compiler/gateway_sandbox.py writes, arguments and secrets."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from liteshield.gateway import paths
from liteshield.gateway.headers import Headers
from liteshield.gateway.masking import SHORTEST_SECRET, Secrets

PATH = "/gateway/settings.json"
FIRST_PORT = 1024
"""Each host is served on a port of its own, in order. native/lib/network/gateway_link.h has the same number."""
_LONGEST_SECRET = 16384


class StartError(Exception):
    """Its arguments are a message and a hint."""


@dataclass(frozen=True)
class Rule:
    methods: Sequence[str] | None
    paths: Sequence[str] | None
    headers: Headers

    def allows(self, method: str, path: str) -> bool:
        has_method = self.methods is None or method in self.methods
        return has_method and (self.paths is None or any(paths.matches(pattern, path) for pattern in self.paths))


@dataclass(frozen=True)
class Host:
    name: str
    """Or an address, without brackets."""
    port: int
    uses_tls: bool
    rules: Sequence[Rule]
    authority_file: str | None
    authority_origin: str
    secrets: Secrets | None
    """What is masked in its responses, if it is sent any secret."""
    is_audited: bool

    @property
    def spellings(self) -> list[str]:
        """What a `Host` header may say. The first is the usual one."""
        name = f"[{self.name}]" if ":" in self.name else self.name
        bare = [name, f"{name}."]
        with_port = [f"{each}:{self.port}" for each in bare]
        return [*bare, *with_port] if self.port == (443 if self.uses_tls else 80) else with_port

    @property
    def url(self) -> str:
        return f"{'https' if self.uses_tls else 'http'}://{self.spellings[0]}"


def read_hosts(words: Sequence[str]) -> list[Host]:
    """`words` are the pieces of every header's value, in order. Between two pieces of one header goes its secret."""
    with open(PATH, "rb") as file:
        stated = json.load(file)
    values = {name: _read_secret(name, **source) for name, source in stated["secrets"].items()}
    secrets, pieces = Secrets(values.values()), iter(words)
    return [
        Host(
            host["name"],
            host["port"],
            host["uses_tls"],
            [_rule(rule, values, pieces) for rule in host["rules"]],
            host["ca"],
            host["ca_origin"],
            secrets if any(secret for rule in host["rules"] for _, secret, _ in rule["headers"]) else None,
            stated["audit"],
        )
        for host in stated["hosts"]
    ]


def _rule(stated: Mapping[str, Any], values: Mapping[str, bytes], pieces: Iterator[str]) -> Rule:
    headers = [
        (name.encode(), values.get(secret, b"").join(next(pieces).encode() for _ in range(count)))
        for name, secret, count in stated["headers"]
    ]
    return Rule(stated["methods"], stated["paths"], headers)


def _read_secret(name: str, path: str, origin: str) -> bytes:
    with open(path, "rb") as file:
        value = file.read().rstrip(b"\r\n")
    if not SHORTEST_SECRET <= len(value) <= _LONGEST_SECRET:
        state = "is too long for a header" if len(value) > _LONGEST_SECRET else "is too short to be masked"
        hint = f"give it a value of {SHORTEST_SECRET} to {_LONGEST_SECRET:,} characters"
        raise StartError(f"the secret {name} {state if value else 'is empty'} ({origin})", hint)
    if not re.fullmatch(rb"[!-~][ -~]*[!-~]", value):
        hint = "a header takes one line of printable ASCII, with no space at either end"
        raise StartError(f"the secret {name} cannot go in a header ({origin})", hint)
    return value
