"""Knows a cache of bytecode, for which no folder is made writable.

By its convention, such a cache is written only where that is allowed. It lies among the code, and is run in its place,
so whoever can write it can change the program. native/lib/service/report.c knows it by the same name.
"""

_NAME = "/__pycache__"


def bytecode_cache(path: str) -> str | None:
    """The cache's folder, if the path is that or lies in it."""
    above, found, _ = f"{path}/".partition(f"{_NAME}/")
    return above + _NAME if found and ".." not in path[len(above) :].split("/") else None
