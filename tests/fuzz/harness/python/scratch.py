"""The folder in which a target runs a command of the product, and a view of all that the command could have written."""

import contextlib
import io
import os
import shutil
import stat
from pathlib import Path

from liteshield.errors import LiteShieldError
from tests.fuzz.harness.python.isolation import SHOWN, WORKING_DIRECTORY

FOLDER = "/scratch/project"
_MOUNTED = {*SHOWN, WORKING_DIRECTORY}


@contextlib.contextmanager
def project_of(files):
    """Makes a fresh folder with these files the working directory."""
    os.makedirs(FOLDER)
    for name, content in files.items():
        path = Path(FOLDER, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    try:
        with contextlib.chdir(FOLDER):
            yield
    finally:
        shutil.rmtree(os.path.dirname(FOLDER))


def everything_writable(folder="/", but=()):
    """The state of each file in the fuzzer's own root, by its path. Any change to a file changes its state."""
    states = {}
    for entry in os.scandir(folder):
        if entry.path not in _MOUNTED and entry.path not in but:
            status = entry.stat(follow_symlinks=False)
            states[entry.path] = status.st_ino, status.st_mode, status.st_uid, status.st_gid
            if stat.S_ISDIR(status.st_mode):
                states |= everything_writable(entry.path, but)
            else:
                states[entry.path] += status.st_size, status.st_nlink, status.st_mtime_ns, status.st_ctime_ns
    return states


class Outcome:
    """Calls a command. It may fail only with the product's own error, and may print only what is safe in a terminal."""

    def __init__(self, command, **arguments):
        output, messages = io.TextIOWrapper(io.BytesIO()), io.StringIO()
        before = everything_writable()
        self.error = None
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(messages):
            try:
                command.callback(**arguments)
            except LiteShieldError as error:
                self.error = error
        after = everything_writable()
        self.changed = {path for path in before | after if before.get(path) != after.get(path)}
        self.output = output.buffer.getvalue().decode()
        self.messages = messages.getvalue() + str(self.error or "")
        assert is_plain_text(self.messages), self.messages
        if self.error:
            assert self.error.message
            assert not self.output, self.output
            assert not self.changed, f"it has failed, and has changed {self.changed}"


def is_plain_text(text):
    return text.replace("\n", "").isprintable()
