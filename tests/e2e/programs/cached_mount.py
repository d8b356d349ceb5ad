"""Teaches the runtime's caches something as root, and prints what later calls give."""

import errno
import fcntl
import os
import subprocess
import sys

OTHER_USER = 4001


def attempt(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
        print("ok")
    except OSError as error:
        print(errno.errorcode[error.errno])


def begin_walk():
    """Returns the directory, and the names that the runtime now expects."""
    tree = os.open("tree", os.O_RDONLY)
    os.close(os.open("a", os.O_RDONLY, dir_fd=tree))
    names = os.listdir(tree)
    for name in names[:5]:
        os.close(os.open(name, os.O_RDONLY, dir_fd=tree))
    return tree, names[5:]


def lookups():
    program, missing = os.path.abspath("private/true"), os.path.abspath("private/missing")
    subprocess.run([program], check=True)
    assert os.path.exists(program)
    assert not os.path.exists(missing)
    os.setuid(OTHER_USER)
    attempt(os.stat, program)
    attempt(os.stat, missing)
    attempt(os.open, program, os.O_RDONLY)
    attempt(subprocess.run, [program])


def change_of_user():
    tree, names = begin_walk()
    os.setuid(OTHER_USER)
    for name in names:
        attempt(os.open, name, os.O_RDONLY, dir_fd=tree)


def locks():
    tree, names = begin_walk()
    reader, writer = os.pipe()
    if os.fork() == 0:
        os.close(writer)
        os.read(reader, 1)
        os._exit(0)
    for name in names:
        fd = os.open(name, os.O_RDONLY, dir_fd=tree)
        fcntl.flock(fd, fcntl.LOCK_EX)
        os.close(fd)
        attempt(fcntl.flock, os.open(f"tree/{name}", os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)


globals()[sys.argv[1]]()
