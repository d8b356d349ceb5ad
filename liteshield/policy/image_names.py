"""How an image in a registry is named."""

import re

TRANSPORT = "docker://"
REFERENCE = re.compile(
    r"(?:(?P<registry>(?:[\w-]+(?:\.[\w-]+)+|localhost|\[[0-9a-fA-F:]+\])(?::[0-9]+)?|[\w-]+:[0-9]+)/)?"
    r"(?P<name>[a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)


def is_in_registry(source: str) -> bool:
    """Of an image mount's source."""
    return source.startswith(TRANSPORT)
