"""The names of compositions and workloads, which become host names, file names and unit names."""

import re

from liteshield.errors import quoted

NAME = r"[a-z0-9](?:[a-z0-9_-]{0,61}[a-z0-9])?"


def parse_name(text: str) -> str:
    """Raises `ValueError(message, hint)`."""
    if not re.fullmatch(NAME, text):
        hint = 'use up to 63 lower-case letters and digits, with "-" and "_" between them'
        raise ValueError(f"{quoted(text)} is not a name", hint)
    return text
