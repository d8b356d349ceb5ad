"""Copies a tree that a workload or an image has written. It is for a confined child, with the calls below."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress

from liteshield.changes import acl, attributes, upper
from liteshield.confinement import FILES, any_use_of, only_if
from liteshield.system import folders

Choice = Callable[[str, os.stat_result], bool]
"""It gets a path from the top of the tree."""

CALLS = {
    **FILES,
    **any_use_of("mkdirat", "symlinkat", "linkat", "pwrite64", "ftruncate", "utimensat", "fchmod", "fchown"),
    **any_use_of("flistxattr", "fgetxattr", "fsetxattr", "unlinkat"),
    # FIFOs, sockets and whiteouts have no device number.
    "mknodat": only_if((3, "EQ", 0)),
}
CAPABILITIES = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID")


def copy_folder(start: int, end: int, leaves_out: Choice = lambda _path, _status: False) -> bool:
    """Makes the empty folder `end` like `start`, but for devices. Returns whether every extended attribute was kept."""
    copy = _Copy(end, leaves_out)
    copy.tree(start, end)
    copy.describe(start, end)
    os.fchmod(end, stat.S_IMODE(os.fstat(start).st_mode))
    return not copy.lost_attributes


class _Copy:
    """Holes and hard links stay as they are, so the copy takes no more room than `size` allowed."""

    def __init__(self, root: int, leaves_out: Choice) -> None:
        self.lost_attributes = False
        self._root = root
        self._leaves_out = leaves_out
        self._first_names: dict[tuple[int, int], list[str]] = {}

    def tree(self, start: int, end: int, way: Sequence[str] = ()) -> None:
        if len(way) > folders.MAX_DEPTH:
            raise OSError(0, f"the run nested folders over {folders.MAX_DEPTH} deep")
        for name in os.listdir(start):
            status = os.lstat(name, dir_fd=start)
            is_device = bool(status.st_rdev) and (stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode))
            if is_device or self._leaves_out("/".join((*way, name)), status):
                continue
            if first := self._first_names.get((status.st_dev, status.st_ino)):
                with upper.folder_at(self._root, first[:-1]) as folder:
                    os.link(first[-1], name, src_dir_fd=folder, dst_dir_fd=end, follow_symlinks=False)
            elif stat.S_ISDIR(status.st_mode):
                self._folder(start, end, [*way, name], status.st_mode)
            elif stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(name, dir_fd=start), name, dir_fd=end)
                os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns), dir_fd=end, follow_symlinks=False)
            elif stat.S_ISREG(status.st_mode):
                self._file(start, end, name, status.st_mode)
                if status.st_nlink > 1:
                    self._first_names[status.st_dev, status.st_ino] = [*way, name]
            else:
                os.mknod(name, stat.S_IFMT(status.st_mode) | 0o600, status.st_rdev, dir_fd=end)

    def describe(self, old: int, new: int) -> None:
        """Copies the owner, the attributes and the times. An ACL comes last, since it sets the mode too."""
        status, own = os.fstat(old), attributes.read(old)
        with suppress(PermissionError):
            os.fchown(new, status.st_uid, status.st_gid)
        data = {name: value for name, value in own.items() if name.startswith("user.")}
        lists = {name: value for name, value in own.items() if name in (acl.ACCESS, acl.DEFAULT)}
        # The kernel's own marks decide what was deleted, so they come first and must not fail.
        for name in data.keys() & upper.MARKS:
            os.setxattr(new, name, data.pop(name))
        self.lost_attributes |= not attributes.write(new, data | lists)
        os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _folder(self, start: int, end: int, way: list[str], mode: int) -> None:
        os.mkdir(way[-1], 0o700, dir_fd=end)
        with upper.folder_at(start, way[-1:]) as old, upper.folder_at(end, way[-1:]) as new:
            self.tree(old, new, way)
            self.describe(old, new)
            os.fchmod(new, stat.S_IMODE(mode))

    def _file(self, start: int, end: int, name: str, mode: int) -> None:
        created = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=end)
        with folders.closing(created), upper.file_in(start, name) as content:
            folders.copy_content(content.fileno(), created)
            self.describe(content.fileno(), created)
            os.fchmod(created, mode & 0o777)
