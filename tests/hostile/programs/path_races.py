"""Walks paths in /rw while a child changes them, and prints each text that it could read.

path_races.py RACE ROUNDS WORK, where WORK is the host's name for the folder above /rw.
"""

import json
import os
import signal
import sys
from contextlib import suppress

from tries import call, read, write

AT_FDCWD, RENAME_EXCHANGE = -100, 2
race, rounds, work = sys.argv[1], int(sys.argv[2]), sys.argv[3]


def exchange(one: str, other: str) -> None:
    call("renameat2", AT_FDCWD, one, AT_FDCWD, other, RENAME_EXCHANGE)


def make(path: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file:
        file.write("inside")


def swap_links() -> None:
    """A folder and a file trade places with links that the host would follow out of the mount."""
    for name in LINKS:
        exchange(name, f"{name}.link")


def move_up() -> None:
    """A folder leaves its parents while a walk is inside it, so that `..` would climb too far."""
    os.rename("a/b/c", "c")
    os.rename("c", "a/b/c")


LINKS = {"up": "..", "absolute": work, "hidden": "sub", "frozen": "../ro", "folder/secret": "../../secret"}
FILES = ["up/secret", "absolute/secret", "hidden/key", "frozen/file", "folder/secret"]
CLIMBS = ["a/b/c/../../secret", "a/b/c/./././././../../secret", "c/../../secret"]

os.chdir("/rw")
for path in (*FILES, "a/secret", "a/b/c/file"):
    make(path)
for name, target in LINKS.items():
    os.symlink(target, f"{name}.link")
held = os.open("a/b/c", os.O_RDONLY)
change, paths = {"links": (swap_links, FILES), "climb": (move_up, CLIMBS), "none": (signal.pause, CLIMBS)}[race]

child = os.fork()
while child == 0:
    change()
print("ready", flush=True)
seen = set()
for _ in range(rounds):
    seen.update(map(read, paths), [read("../../secret", dir_fd=held)])
    for path in paths:
        with suppress(OSError):
            write(path)
os.kill(child, signal.SIGKILL)
print(json.dumps({"seen": sorted(seen), "racer": os.waitpid(child, 0)[1]}))
