"""Reads the arguments of `run`, as far as a cached plan needs. Any spelling but the plain ones is left to typer."""

import os
from collections.abc import Mapping, Sequence

_SHORT = {"-p": "--policy", "-v": "--volume", "-e": "--env", "-w": "--workdir"}
# Not --host-user: only the host's name services know whether the user is still the same.
_WITH_VALUE = {
    *_SHORT.values(),
    *("--engine", "--publish", "--allow", "--ceiling", "--timeout", "--report", "--events", "--hide"),
}


class Request:
    def __init__(self) -> None:
        self.shape: list[tuple[str, object]] = []
        """The flags, without what is filled in at each start. Requests of one shape share an entry."""
        self.command: list[bytes] = []
        self.variables: dict[bytes, bytes] = {}
        self.events: str | None = None

    def add(self, flag: str, text: str, environment: Mapping[bytes, bytes]) -> None:
        if flag == "--env":
            name, equals, stated = os.fsencode(text).partition(b"=")
            value = stated if equals else environment.get(name)
            if value is not None:
                self.variables[name] = value
            self.shape.append((flag, (name, value is not None)))
        elif flag == "--events":
            self.events = text
            self.shape.append((flag, None))
        else:
            self.shape.append((flag, text))


def parse_request(arguments: Sequence[str], environment: Mapping[bytes, bytes]) -> Request | None:
    request, rest = Request(), list(arguments)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            break
        if word in ("--audit", "--trace"):
            request.shape.append((word, None))
            continue
        flag, equals, text = _SHORT.get(word, word).partition("=")
        if rest and not equals:
            text = rest.pop(0)
        if flag not in _WITH_VALUE or not text or text.startswith("-"):
            return None
        request.add(flag, text, environment)
    request.command = [os.fsencode(word) for word in rest]
    request.shape.append(("command", bool(rest)))
    return request
