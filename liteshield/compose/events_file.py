"""The file that `up --events` names. The supervisor rotates it, so that the logger needs no right to its folder."""

import contextlib
import itertools
import os
import stat
from collections.abc import Mapping

from liteshield.launch import open_events
from liteshield.system import folders
from liteshield.writable import refuse_planted_links

FILE_BYTES = 16 << 20
OLDER_FILES = 3


class EventsFile:
    def __init__(self, path: str, writers: Mapping[str, str], is_audit: bool) -> None:
        """`writers` are the folders in which workloads can write."""
        refuse_planted_links([(path, None)], writers)
        self.descriptor = open_events(path)
        self.is_rotated = not is_audit and stat.S_ISREG(os.lstat(path).st_mode)
        """An audit must keep everything, and a link such as /dev/stdout is not ours to rename."""
        self._path = path
        self._writers = writers

    def rotate(self) -> bool:
        """Gives `descriptor` a new file. Returns whether the oldest was removed, or raises `OSError`."""
        refuse_planted_links([(self._path, None)], self._writers)
        parent, name = os.path.split(self._path)
        names = [name, *(f"{name}.{age}" for age in range(1, OLDER_FILES + 1))]
        mode = stat.S_IMODE(os.fstat(self.descriptor).st_mode)
        with folders.opened(parent) as folder:
            removes = bool(folders.look(folder, names[-1]))
            for newer, older in reversed(list(itertools.pairwise(names))):
                with contextlib.suppress(FileNotFoundError):
                    os.rename(newer, older, src_dir_fd=folder, dst_dir_fd=folder)
            fresh = os.open(name, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
        os.close(self.descriptor)
        self.descriptor = fresh
        return removes

    def close(self) -> None:
        os.close(self.descriptor)
