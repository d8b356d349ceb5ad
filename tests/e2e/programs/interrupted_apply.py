"""Kills `changes apply` at each of its steps in turn, and reports what a second one makes of that.

    interrupted_apply.py every [FAILING]   prints what the second said and left, for each step
    interrupted_apply.py until PATTERN     kills one as soon as a path that matches exists, and leaves it at that

It runs in a folder with `src` and `out`. A step is a system call that can change a file. With FAILING, the killed apply
finds that file changed at the last moment, so the kills also fall on its way back.
"""

import glob
import json
import os
import signal
import sys
from itertools import count

from liteshield.changes.apply import apply_changes
from liteshield.changes.baseline import Stamp
from liteshield.changes.source import open_source
from liteshield.changes.store import open_changes, save_baselines
from liteshield.system import folders

CHANGING = {"open", "mkdir", "rmdir", "unlink", "rename", "link", "symlink", "chmod", "fchmod", "chown", "utime"}
CHANGING |= {"setxattr", "removexattr", "pwrite", "ftruncate"}
ONLY_READING = ("open_folder", "pinned", "_entered", "open", "walk", "open_source")


def apply(say=lambda text: None):
    with open_changes("out", exclusive=True) as (overlay,), open_source(overlay.source) as source:
        apply_changes([overlay], [source], say, lambda: None, (".",))


def apply_until(is_time, failing=None):
    """Returns whether it was killed."""

    def watch(frame, event, function):
        caller = frame.f_code.co_name
        if event == "call" and caller == "swap" and failing:
            os.chmod(failing, os.stat(failing).st_mode)
        is_step = event == "c_call" and function.__name__ in CHANGING and caller not in ONLY_READING
        if (is_step or (event == "call" and caller == "_rename")) and is_time():
            os.kill(os.getpid(), signal.SIGKILL)

    if (child := os.fork()) == 0:
        try:
            sys.setprofile(watch)
            apply()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def describe():
    """Everything that `apply` sets. Names that share an inode are told by the first of them."""
    first_names, tree = {}, {}
    for path in sorted(["src", *glob.glob("src/**", recursive=True, include_hidden=True)]):
        status = os.lstat(path)
        is_file = os.path.isfile(path) and not os.path.islink(path)
        attributes = {name: os.getxattr(path, name).hex() for name in os.listxattr(path, follow_symlinks=False)}
        with open(path if is_file else os.devnull) as file:
            content = os.readlink(path) if os.path.islink(path) else file.read()
        first = first_names.setdefault(status.st_ino, path)
        tree[path] = [status.st_mode, status.st_mtime_ns, attributes, content, first]
    return tree


def reset():
    """A fresh copy of the source, which the stamps take for the one that the run had."""
    assert os.system("chmod -R u+w src; rm -r src; cp -a original src") == 0
    with open_changes("out", exclusive=True) as (overlay,):
        overlay.baseline.stamps.update({path: Stamp.of(os.lstat(f"src/{path}")) for path in overlay.baseline.stamps})
        save_baselines([overlay])


def every(failing=None):
    # What a kill leaves does not depend on flushing, and thousands of flushes would wait for a busy disk.
    folders.sync = os.fsync = lambda descriptor: None
    assert os.system("cp -a src original") == 0
    for step in count():
        reset()
        steps, said = count(), []
        was_killed = apply_until(lambda: next(steps) == step, failing)  # noqa: B023
        phase = [name for name in os.listdir("out") if name.startswith("journal.") and not name.endswith(".new")]
        apply(said.append)
        print(json.dumps({"phase": phase, "said": said, "tree": describe(), "out": sorted(os.listdir("out"))}))
        if not was_killed:
            return


def until(pattern):
    assert apply_until(lambda: glob.glob(pattern))


{"every": every, "until": until}[sys.argv[1]](*sys.argv[2:])
