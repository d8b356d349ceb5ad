"""A guest's work on each image, and damage to each kind of structure."""

import os
import struct
from collections.abc import Iterable, Iterator

from tests.fuzz.seeds import stored_files
from tests.fuzz.seeds.requests import CREATE, LONG_NAME, REMOVE_DIRECTORY, own_step, reading, request
from tests.fuzz.seeds.steps import step
from tests.fuzz.seeds.stored_files import KEEP_SIZE, ORDINARY_USER, PUNCH, READ_ONLY, WITH_USERS

_SMALL_CACHE = 8
_USUAL, _WITH_TREES, _WITH_EXTENTS, _WITH_CHECKSUMS = range(0, 64, 16)
_FAIL_DISK, _DAMAGE = range(2)
_SUPERBLOCK, _DESCRIPTOR, _BLOCK_BITMAP, _INODE_BITMAP = range(4)
_ROOT, _FILE, _DIR, _LINK, _MANY, _INDEXED, _SPARSE = range(4, 46, 6)
"""Each is a file's inode. The landmarks that follow it are its blocks."""
_SIZE, _BLOCK_MAP = 4, 40


def _damage(landmark: int, offset: int, content: bytes) -> bytes:
    return own_step(_DAMAGE, rest=struct.pack("<BH", landmark, offset) + content)


def _large_directories() -> Iterator[bytes]:
    yield from reading("/work/many", "/work/many/999", f"/work/indexed{LONG_NAME}7")
    for folder in ("/many", "/indexed", "/dir"):
        yield from (request("link", f"/work/file\0/work{folder}{LONG_NAME}{name}") for name in "abcde")
        yield request("rename", f"/work{folder}{LONG_NAME}a\0/work{folder}{LONG_NAME}1")
        yield request("remove", f"/work{folder}", flags=REMOVE_DIRECTORY)
    yield request("remove", "/work/many/5")
    yield from (request("remove", f"/work/dir{name}") for name in ("/file", "/link"))
    yield from (request("remove", f"/work/dir{LONG_NAME}{name}") for name in "1bcde")
    yield request("remove", "/work/dir", flags=REMOVE_DIRECTORY)


def _large_files() -> Iterator[bytes]:
    yield request("open", "/work/sparse", flags=os.O_RDWR, handle=1)
    yield request("open", "/work/sparse", flags=os.O_RDWR | os.O_DIRECT, handle=2)
    yield from (request("seek_data", handle=1, offset=5000, whence=whence) for whence in (os.SEEK_DATA, os.SEEK_HOLE))
    for handle, offset in ((1, 20_000), (2, 1 << 16), (1, 1 << 27)):
        yield request("write", "text", handle=handle, size=1 << 14, offset=offset)
        yield request("read", handle=3 - handle, size=1 << 17, offset=offset & ~4095)
    yield request("allocate", handle=1, mode=KEEP_SIZE, offset=1 << 15, size=1 << 16)
    yield request("allocate", handle=1, mode=PUNCH, offset=22_000, size=1 << 16)
    yield request("truncate", handle=1, size=130_000)
    yield request("hand_in", handle=1)


def _full_volume() -> Iterator[bytes]:
    yield request("open", "/work/new", flags=CREATE, mode=0o644, handle=1)
    yield request("allocate", handle=1, size=1 << 20)
    yield from (request("write", handle=1, size=1 << 17, offset=piece << 17) for piece in range(5))
    yield request("make_directory", "/work/data", mode=0o755)
    yield from (request("make_node", f"/work/dir{LONG_NAME}{name}", mode=0o100644) for name in "abcde")


def _harm() -> Iterator[tuple[int, Iterable[bytes]]]:
    listing = [*reading("/work/dir", "/work/file", f"/work/indexed{LONG_NAME}7"), *_full_volume()]
    for offset, content in (
        (56, b"\0"),
        (24, b"\7"),
        (6, b"\1"),
        (58, b"\0"),
        (58, b"\2"),
        (97, b"\x80"),
        (101, b"\1"),
    ):
        yield _USUAL, [_damage(_SUPERBLOCK, offset, content)]
    yield _USUAL | READ_ONLY, [_damage(_SUPERBLOCK, 58, b"\0")]
    yield _USUAL, [_damage(_DESCRIPTOR, 8, b"\0")]
    for landmark, offset in ((_FILE, _BLOCK_MAP + 2), (_FILE, 1), (_DIR, _SIZE + 3), (_DIR + 1, 4), (_DIR + 1, 8)):
        yield _USUAL, [_damage(landmark, offset, b"/"), *listing]
    yield from ((_WITH_TREES, [_damage(_INDEXED + 1, offset, b"/"), *listing]) for offset in (28, 32, 38))
    yield _WITH_CHECKSUMS, [_damage(_DIR + 1, 40, b"/"), *listing]
    yield _WITH_EXTENTS, [_damage(_FILE, _BLOCK_MAP + 19, b"\0"), _damage(_FILE, _BLOCK_MAP + 17, b"\x80"), *listing]
    yield from ((_WITH_TREES, [own_step(_FAIL_DISK, 1 << 17), *steps]) for steps in (_full_volume(), _large_files()))


def seeds() -> Iterator[bytes]:
    choices = (_USUAL, _WITH_TREES | ORDINARY_USER, _WITH_EXTENTS | WITH_USERS, _WITH_CHECKSUMS | _SMALL_CACHE)
    for steps in map(b"".join, (*stored_files.series(), _large_directories(), _large_files(), _full_volume())):
        yield from (step(choice) + steps for choice in choices)
    yield step(_WITH_EXTENTS | _SMALL_CACHE) + b"".join(_large_directories())
    yield step(READ_ONLY) + b"".join(stored_files.mappings())
    yield from (step(choice) + b"".join(steps) for choice, steps in _harm())
