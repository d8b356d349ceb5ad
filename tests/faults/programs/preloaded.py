"""preloaded.py SOCKET TRIPWIRE ENTRANCE...: runs `liteshield` commands as forks of itself. All are descriptors.

A message with a command's words and its two outputs starts it, in the cgroups that the entrances lead to, and is
answered with its process ID. A message with that ID collects its exit status.

The commands, and the managers and confined children that they fork, count their steps in the tripwire's memory. A step
is a call by which Python changes a file, takes a lock, starts a process or talks to one. The process that comes to the
chosen step writes its ID there, and waits before that step until the ID has been cleared.
"""

import gc
import importlib
import json
import mmap
import os
import pkgutil
import socket
import sys
import threading
import traceback

import liteshield
from liteshield.cli.main import main

PACKAGES = ("cache", "changes", "cli", "compose", "manager", "named", "running")
STEPS = {f"os.{name}" for name in ("mkdir", "rmdir", "remove", "rename", "link", "symlink", "chmod", "chown", "utime")}
STEPS |= {"os.setxattr", "os.truncate", "os.fork", "os.exec", "os.kill", "fcntl.flock", "subprocess.Popen"}
STEPS |= {"socket.bind", "socket.connect", "socket.sendmsg", "socket.send"}
TAKEN, CHOSEN, WAITER = range(3)

link, tripwire_file, *entrances = map(int, sys.argv[1:])
tripwire = memoryview(mmap.mmap(tripwire_file, 0)).cast("q")


def count_step(event, arguments):
    if event in STEPS or (event == "open" and arguments[2] & os.O_CREAT):
        tripwire[TAKEN] += 1
        if tripwire[TAKEN] >= tripwire[CHOSEN] > 0:
            tripwire[CHOSEN], tripwire[WAITER] = 0, os.getpid()
            with (held := threading.Lock()):  # A confined child may wait for a lock, but not sleep.
                while tripwire[WAITER]:
                    held.acquire(timeout=0.001)


def send_as_a_step(self, *arguments):
    """Python itself does not announce this call."""
    sys.audit("socket.send")
    return socket.SocketType.send(self, *arguments)


def become(words, outputs):
    status = 1
    try:
        for entrance in entrances:
            os.write(entrance, b"0")
        os.setsid()
        os.dup2(outputs[0], 1)
        os.dup2(outputs[1], 2)
        os.closerange(3, max(link, tripwire_file, *entrances, *outputs) + 1)
        socket.socket.send = send_as_a_step
        sys.addaudithook(count_step)
        sys.argv = ["liteshield", *words]
        status = main()
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(status)


def preload():
    for package in (importlib.import_module(f"liteshield.{name}") for name in PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    liteshield.compile_policy(liteshield.load_policy("base"))
    gc.freeze()


def serve(caller):
    while True:
        message, outputs, _, _ = socket.recv_fds(caller, 1 << 16, 2)
        if not message:
            return
        if not outputs:
            answer = os.waitstatus_to_exitcode(os.waitpid(int(message), 0)[1])
        elif (answer := os.fork()) == 0:
            become(json.loads(message), outputs)
        for descriptor in outputs:
            os.close(descriptor)
        caller.send(b"%d" % answer)


preload()
serve(socket.socket(fileno=link))
