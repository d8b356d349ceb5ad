"""What `apply` does not carry over, so that it can be said."""

from enum import StrEnum


class Omitted(StrEnum):
    PERMISSIONS = "the wider permissions"
    MODE = "the mode"
    ACL = "the changed ACL"
    OWNER = "the owner or group"
    PRIVILEGES = "the capabilities or security attributes"
    ATTRIBUTES = "some extended attributes"
    LINKS = "the hard links"
    TIMES = "the time"


Omissions = dict[Omitted, list[str]]
"""The paths for each kind."""


def omit(omissions: Omissions, kind: Omitted, path: str) -> None:
    paths = omissions.setdefault(kind, [])
    if path not in paths[-1:]:
        paths.append(path)
