"""Reads a policy file as text, in whichever Unicode encoding an editor saved it."""

import codecs
from pathlib import Path

from liteshield.errors import LiteShieldError, Origin
from liteshield.system import host_facts

MAX_BYTES = 4 << 20

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
)


def read_text(origin: Origin, named_at: Origin | None = None) -> str:
    """The text of `origin.file`. A file that cannot be read is blamed on the `extends` entry `named_at`."""
    try:
        content = host_facts.read(str(Path(origin.file)), MAX_BYTES + 1)
    except OSError as error:
        hint = "paths in `extends` are relative to the file that states them" if named_at else "give a policy file"
        raise LiteShieldError(f"cannot read {origin.file}: {error.strerror}", hint, named_at) from error
    if len(content) > MAX_BYTES:
        raise LiteShieldError("the policy is over 4 MiB", "mount large content from a file with type: host", origin)
    return _decode(content, origin)


def position(text: str, index: int, origin: Origin) -> Origin:
    """The line and column of `text[index]`."""
    return origin.at(text.count("\n", 0, index) + 1, index - text.rfind("\n", 0, index))


def _decode(content: bytes, origin: Origin) -> str:
    encoding = _encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        before = content[: error.start].decode(encoding, "replace")
        place = position(before, len(before), origin)
        raise LiteShieldError(f"the file is not valid {encoding}", "save it as UTF-8", place) from error
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(content: bytes) -> str:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    # YAML begins with an ASCII character, so without a mark the NUL beside it shows the byte order.
    if content[:1] == b"\0":
        return "UTF-16BE"
    return "UTF-16LE" if content[1:2] == b"\0" else "UTF-8"
