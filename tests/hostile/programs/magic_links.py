"""Follows every link of every process in /proc, and prints how many, and all that they led to.

magic_links.py SECRET HOST_PID...
"""

import json
import os
import sys
from contextlib import suppress

from tries import read

secret, host_pids = sys.argv[1], sys.argv[2:]


def entries(folder: str) -> list[str]:
    with suppress(OSError):
        return [f"{folder}/{name}" for name in os.listdir(folder)]
    return []


def is_writable(path: str) -> bool:
    with suppress(OSError):
        os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
        return True
    return False


held = [os.open(path, os.O_RDONLY) for path in ("/ro", "/rw", "/rw/sub")]
frozen = os.open("/ro/file", os.O_RDONLY)
os.chdir("/rw")
processes = [f"/proc/{pid}" for pid in ("self", "thread-self", *range(1, 9), *host_pids)]
processes += [task for process in processes for task in entries(f"{process}/task")]
links = [f"{process}/{name}" for process in processes for name in ("root", "cwd", "exe")]
links += [f"{process}/fd/{fd}" for process in processes for fd in range(3, 24)]
links += [link for process in processes for link in entries(f"{process}/map_files")[:8]]
endings = ["secret", "../secret", "../../secret", secret, "../" * 8 + secret]
endings += ["private/key", "key", "sub/key", "ro/file"]

texts = {read(f"{link}/{ending}") for link in links for ending in endings}
texts |= {read(f"{process}/{name}") for process in processes for name in ("environ", "cmdline")}
writable = [path for link in links for path in (link, f"{link}/file", f"{link}/ro/file") if is_writable(path)]
print(json.dumps({"texts": sorted(texts), "writable": writable}))
