"""Changes files at random, and the same in memory. Usage: SEED STEPS. With STEPS of 0, prints what the folder holds."""

import contextlib
import ctypes
import hashlib
import mmap
import os
import random
import sys
from pathlib import Path

seed, steps = map(int, sys.argv[1:])
chance = random.Random(seed)
libc = ctypes.CDLL(None)
FOLDERS = ("a", "b", "a/c")
NAMES = [f"{folder}/{'n' * length}" for folder in FOLDERS for length in (1, 90, 255)]


def offset():
    """Near the places where a block map gains a level."""
    return chance.choice((0, 0, 12 << 10, 48 << 10, 268 << 10, 1048 << 10, 4144 << 10)) + chance.randrange(9000)


def put(content, start, data):
    content.extend(bytes(max(0, start - len(content))))
    content[start : start + len(data)] = data


def change(fd, content, action):
    start, size = offset(), chance.choice((1, 700, 4096, 20000, 300000))
    if action == "write":
        data = chance.randbytes(size)
        assert os.pwrite(fd, data, start) == size
        put(content, start, data)
    elif action == "direct":
        start, buffer = start & ~4095, mmap.mmap(-1, 16384)
        buffer[:] = data = chance.randbytes(16384)
        direct = os.open(f"/proc/self/fd/{fd}", os.O_RDWR | os.O_DIRECT)
        assert os.pwrite(direct, buffer, start) == len(data)
        put(content, start, data)
        buffer[:] = bytes(16384)
        assert os.preadv(direct, [buffer], start) == len(data)
        assert buffer[:] == data
        os.close(direct)
    elif action == "truncate":
        os.ftruncate(fd, start)
        put(content, start, b"")
        del content[start:]
    elif action == "reserve":
        os.posix_fallocate(fd, start, size)
        put(content, start + size, b"")
    elif action == "punch":
        assert libc.fallocate(fd, 3, ctypes.c_long(start), ctypes.c_long(size)) == 0
        content[start : start + size] = bytes(len(content[start : start + size]))
    elif action == "map" and content:
        with mmap.mmap(fd, 0) as mapping:
            assert mapping[:] == content
            mapping[start % len(content)] = content[start % len(content)] = chance.randrange(256)
    assert os.fstat(fd).st_size == len(content)
    assert os.pread(fd, 400000, start // 2) == content[start // 2 : start // 2 + 400000], action


def on_disk():
    return {name: bytearray(Path(name).read_bytes()) for name in NAMES if os.path.exists(name)}


files = on_disk()
for folder in FOLDERS if steps else ():
    os.makedirs(folder, exist_ok=True)
for _ in range(steps):
    name, other = chance.sample(NAMES, 2)
    action = chance.choice(("write",) * 4 + ("direct", "truncate", "reserve", "punch", "map", "rename", "remove"))
    if action == "rename" and name in files:
        os.rename(name, other)
        files[other] = files.pop(name)
    elif action == "remove":
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name)
        files.pop(name, None)
    else:
        descriptor = os.open(name, os.O_RDWR | os.O_CREAT, 0o644)
        change(descriptor, files.setdefault(name, bytearray()), action)
        os.close(descriptor)
assert files == on_disk()
print({name: hashlib.sha256(content).hexdigest() for name, content in sorted(files.items())})
