"""What systemd fills in: specifiers such as %i, and the variables of a command line."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

SYSTEM_FOLDERS = {
    "C": "/var/cache",
    "D": "/usr/share",
    "E": "/etc",
    "L": "/var/log",
    "S": "/var/lib",
    "t": "/run",
    "T": "/tmp",
    "V": "/var/tmp",
}
"""A user's manager has others, so no mount is made from these."""

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_UNIT = re.compile(r"(?P<prefix>[\w:.\\-]+)(?:@(?P<instance>[\w:.@\\-]*))?\.service", re.ASCII)


def name_specifiers(file: str, text: str) -> dict[str, str]:
    """From the file's name, or else from the comment with which `systemctl cat` opens."""
    commented = re.match(r"# /.*/(.+)", text)
    unit = _UNIT.fullmatch(os.path.basename(file)) or (commented and _UNIT.fullmatch(commented[1]))
    if not unit:
        return {}
    prefix, instance = unit["prefix"], unit["instance"]
    last = prefix.rpartition("-")[2]
    known = {"p": prefix, "P": _unescaped(prefix), "j": last, "J": _unescaped(last)}
    if instance == "":
        return known  # A template.
    known |= {"n": unit[0], "N": unit[0].removesuffix(".service"), "f": "/" + _unescaped(instance or prefix)}
    return known | {"i": instance or "", "I": _unescaped(instance or "")}


def _unescaped(name: str) -> str:
    raw = re.sub(rb"\\x([0-9a-fA-F]{2})", lambda found: bytes([int(found[1], 16)]), name.replace("-", "/").encode())
    return raw.decode(errors="replace")


def with_specifiers(word: str, known: Mapping[str, str]) -> str:
    """Those that are not known stay as they are."""
    return re.sub(r"%(.)", lambda found: {**known, "%": "%"}.get(found[1], found[0]), word)


def unknown_specifiers(word: str, known: Mapping[str, str]) -> list[str]:
    return [f"%{letter}" for letter in re.findall(r"%(.)", word) if letter != "%" and letter not in known]


def with_variables(words: Iterable[str], variables: Mapping[str, str], unset: list[str]) -> Iterator[str]:
    """$NAME counts only as a whole word, and is split into words. ${NAME} counts anywhere, and is not split.

    A name without a value is empty, and is added to `unset`.
    """

    def value_of(name: str) -> str:
        if name not in variables:
            unset.append(name)
        return variables.get(name, "")

    for word in words:
        if re.fullmatch(rf"\${_NAME}", word):
            yield from _split(value_of(word[1:]))
        else:
            yield re.sub(rf"\$\$|\$\{{({_NAME})\}}", lambda found: value_of(found[1]) if found[1] else "$", word)


def _split(value: str) -> list[str]:
    try:
        return shlex.split(value)
    except ValueError:
        return value.split()  # A quote is not closed.
