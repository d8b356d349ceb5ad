"""Reads secrets as a launch would, to learn whether they have changed."""

import os
from collections.abc import Mapping

from liteshield.compiler.plan import Secret

_MAX_SECRET_SIZE = 1 << 20


def value_of(secret: Secret, environment: Mapping[bytes, bytes]) -> bytes | None:
    return read_secret(secret.source) if secret.kind == "file" else environment.get(os.fsencode(secret.source))


def read_secret(path: str) -> bytes | None:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
            return file.read(_MAX_SECRET_SIZE + 1)
    except OSError:
        return None
