"""Asks for one thing very many times, in waves. After each it lets go of all, and waits for a line of input.

floods.py KIND WAVES
"""

import mmap
import os
import select
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

from tries import call, read, write

COUNT = 1000
IN_ALL_EVENTS = 0xFFF


def in_children(work: Callable[[], object]) -> None:
    """What the children hold when they are killed is for the sandbox to clean up."""
    children = []
    for _ in range(3):
        if (child := os.fork()) == 0:
            try:
                work()
            finally:
                os.kill(os.getpid(), 9)
        children.append(child)
    for child in children:
        os.waitpid(child, 0)


def requests() -> None:
    for index in range(COUNT):
        name = f"{os.getpid()}-{index}-{'x' * 200}"
        read(f"/rw/{name}")
        read(f"/usr/{name}")
        os.mkdir(f"/tmp/{name}")
        os.rmdir(f"/tmp/{name}")


def watch() -> None:
    call("inotify_add_watch", watcher, "/rw", IN_ALL_EVENTS)


def descriptors() -> None:
    makers = (lambda: os.open("/ro/file", os.O_RDONLY), lambda: os.open("/rw", os.O_RDONLY), os.pipe)
    makers += (lambda: os.memfd_create("flood"), socket.socketpair, socket.socket, select.epoll, watch)
    held = []
    with suppress(OSError):
        for index in range(COUNT * 4):
            held.append(makers[index % len(makers)]())


def memory() -> None:
    held = [mmap.mmap(-1, 4096) for _ in range(COUNT)]
    with suppress(OSError), open(f"/tmp/{os.getpid()}", "wb") as file:
        os.unlink(file.name)
        for _ in held:
            file.write(bytes(16384))


def denials() -> None:
    for index in range(COUNT):
        with suppress(OSError):
            write(f"/ro/{os.getpid()}-{index}", os.O_CREAT)
        with suppress(OSError):
            call("mount", "none", "/", "tmpfs", index, None)


flood = {each.__name__: each for each in (requests, descriptors, memory, denials)}[sys.argv[1]]
watcher = call("inotify_init")
for _ in range(int(sys.argv[2])):
    print("flooding", flush=True)
    in_children(flood)
    print(read("/ro/file"), flush=True)
    input()
