"""Extended attributes. Those under `user.` are data, and every other kind says who may do what."""

import errno
import os
from collections.abc import Mapping

Attributes = Mapping[str, bytes]

_BOOKKEEPING = ("user.overlay.", "user.liteshield.")


def read(target: int | str, follow: bool = True) -> dict[str, bytes]:
    """A file system without attributes has none to lose."""
    try:
        names = os.listxattr(target, follow_symlinks=follow)
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        return {}
    found = {}
    for name in names:
        try:
            found[name] = os.getxattr(target, name, follow_symlinks=follow)
        except PermissionError:
            # Data is as closed as the file's content. What protects the file must never be overlooked.
            if not name.startswith("user."):
                raise
    return found


def data(attributes: Attributes) -> dict[str, bytes]:
    return {
        name: value
        for name, value in attributes.items()
        if name.startswith("user.") and not name.startswith(_BOOKKEEPING)
    }


def controls(attributes: Attributes) -> dict[str, bytes]:
    return {name: value for name, value in attributes.items() if not name.startswith("user.")}


def write(target: int | str, attributes: Mapping[str, bytes | None]) -> bool:
    """None removes one. Returns whether the file system took them all."""
    took_all = True
    for name, value in attributes.items():
        try:
            if value is None:
                os.removexattr(target, name)
            else:
                os.setxattr(target, name, value)
        except OSError as error:
            took_all &= error.errno == errno.ENODATA
    return took_all
