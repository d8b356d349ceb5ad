"""What `run --image` names: a file or folder of the host, or an image in a registry."""

import hashlib
import os
import re
from typing import NamedTuple

from liteshield.errors import LiteShieldError, quoted
from liteshield.images import cache
from liteshield.policy.image_names import REFERENCE, TRANSPORT

_ARCHIVE = re.compile(r".*\.(?:tar|tgz|oci|tar\.\w+)")


class Reference(NamedTuple):
    registry: str
    repository: str
    version: str
    """A tag after a colon, or a digest after an at sign."""

    def __str__(self) -> str:
        return f"{self.registry}/{self.repository}{self.version}"

    @property
    def entry(self) -> str:
        """Its name in the cache."""
        return f"fetched-{hashlib.sha256(str(self).encode()).hexdigest()}"


class ImageSource(NamedTuple):
    text: str
    """As it was given."""
    path: str
    tag: str | None = None
    reference: Reference | None = None
    """If it is in a registry. `path` is then where it will be in the cache."""


def image_source(text: str) -> ImageSource:
    """A folder that only has an image's name, as `node` may in a checkout, does not stand in for that image."""
    path, colon, tag = text.partition(":")
    if _is_local(text) and (os.path.lexists(text) or not colon):
        return ImageSource(text, text)
    if _is_local(path) and not text.startswith(TRANSPORT):
        return ImageSource(text, path, tag)
    reference = parse_reference(text)
    return ImageSource(text, cache.tree_path(reference.entry), reference=reference)


def _is_local(path: str) -> bool:
    if path.startswith(("/", ".")) or _ARCHIVE.fullmatch(path):
        return True
    return os.path.lexists(f"{path}/oci-layout")


def parse_reference(text: str) -> Reference:
    """With Docker's defaults: docker.io, its `library`, and the tag `latest`."""
    if not (match := REFERENCE.fullmatch(text.removeprefix(TRANSPORT))):
        hint = "write [REGISTRY/]NAME[:TAG] with the name in lower case, or start a path with ./"
        raise LiteShieldError(f"{quoted(text)} is not the name of an image", hint)
    registry, name = match["registry"] or "docker.io", match["name"]
    repository = f"library/{name}" if registry == "docker.io" and "/" not in name else name
    return Reference(registry, repository, f"@{match['digest']}" if match["digest"] else f":{match['tag'] or 'latest'}")
