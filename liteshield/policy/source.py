"""Reads a policy file as text, in the encodings that the YAML library knows."""

from pathlib import Path

from ruamel.yaml.reader import Reader, ReaderError

from liteshield.errors import LiteShieldError, Origin, failing_as
from liteshield.system import host_facts

MAX_BYTES = 4 << 20
_OTHER_ENCODING = "save it as UTF-8; UTF-16 needs a byte-order mark, and UTF-32 is not read"


class _Decoder(Reader):
    """The YAML library's, for other formats too. The parser refuses control characters later, and names their lines."""

    def check_printable(self, data: object) -> None:
        pass


def read_text(origin: Origin, named_at: Origin | None = None) -> str:
    """The text of `origin.file`. A file that cannot be read is blamed on the `extends` entry `named_at`."""
    hint = "paths in `extends` are relative to the file that states them" if named_at else "give a policy file"
    with failing_as(f"cannot read {origin.file}", hint, named_at):
        content = host_facts.read(str(Path(origin.file)), MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise LiteShieldError("the policy is over 4 MiB", "mount large content from a file with type: host", origin)
    return decode_text(content, origin)


def position(text: str, index: int, origin: Origin) -> Origin:
    """The line and column of `text[index]`."""
    return origin.at(text.count("\n", 0, index) + 1, index - text.rfind("\n", 0, index))


def decode_text(content: bytes, origin: Origin) -> str:
    try:
        # The library ends its text with a NUL.
        text: str = _Decoder(content).buffer[:-1]
    except ReaderError as error:
        before = content[: error.position].decode(error.encoding)
        message = f"the file is not valid {error.encoding.upper()}"
        raise LiteShieldError(message, _OTHER_ENCODING, position(before, len(before), origin)) from error
    if "\0" in text:
        raise LiteShieldError(
            "the file holds a NUL character", _OTHER_ENCODING, position(text, text.index("\0"), origin)
        )
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
