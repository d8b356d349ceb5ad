"""Runs Git on a workload's data, in a sandbox with one scratch repository that can only read the source's objects."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, NamedTuple, Self

from liteshield import resources
from liteshield.changes.repository import reason_in
from liteshield.compiler.plan_file import encode_plan
from liteshield.compiler.planner import compile_policy
from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.document import Plain
from liteshield.policy.layer import Layer
from liteshield.policy.loader import load_layers
from liteshield.policy.merging import merge
from liteshield.system.process import memory_file

_LONGEST_OUTPUT = 64 << 20
_LONGEST_ERRORS = 1 << 16


class Basis(NamedTuple):
    """What a scratch repository takes from the source's."""

    objects: Sequence[str]
    """Its folder of objects, and those that it borrows from."""
    shallow: str
    """The file that says where its history is cut off, if it is."""
    object_format: str


class GitSandbox:
    def __init__(self, folder: str, basis: Basis, is_writable: bool) -> None:
        """Gives `folder` its settings. A confined child that has filled it must have ended."""
        has_tables = os.path.lexists(f"{folder}/reftable")
        settings = "[core]\nrepositoryformatversion = 1\nbare = true\n"
        settings += f"[extensions]\nobjectformat = {basis.object_format}\n"
        with open(f"{folder}/config", "x") as file:
            file.write(settings + ("refstorage = reftable\n" if has_tables else ""))
        # At their own paths, because they name each other.
        mounts: list[Plain] = [{"path": path, "type": "host", "source": path} for path in dict.fromkeys(basis.objects)]
        mounts.append({"path": "/repository", "type": "host", "source": folder, "mode": "rw" if is_writable else "ro"})
        mounts.append({"path": "/shallow", "type": "host", "source": basis.shallow, "optional": "true"})
        environment: dict[str, Plain] = {
            "GIT_DIR": "/repository",
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": _c_quoted(basis.objects[0]),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_SHALLOW_FILE": "/shallow",
        }
        self._settings: dict[str, Plain] = {"filesystem": mounts, "environment": environment}

    @contextmanager
    def started(self, words: Sequence[str], stdin: int | IO[bytes], found_nothing: int = 0) -> Iterator[IO[bytes]]:
        """Gives the command's output. Raises `LiteShieldError` with Git's reason if it then fails.

        `found_nothing` is an exit code that is no failure.
        """
        own = Layer.from_settings({**self._settings, "command": ["git", *words]}, Origin.named("changes fetch"))
        encoded = encode_plan(compile_policy(merge([*load_layers(["base"]), own])))
        with memory_file("liteshield-plan", encoded) as plan, _Errors() as errors:
            command = [str(resources.native("launcher")), "--plan-fd", str(plan)]
            with subprocess.Popen(
                command, stdin=stdin, stdout=subprocess.PIPE, stderr=errors.writer, pass_fds=[plan]
            ) as process:
                assert process.stdout
                try:
                    yield process.stdout
                except LiteShieldError:
                    # A reader fails for lack of input if this command has failed, whose reason is then the better one.
                    process.stdout.close()
                    if process.wait() in (0, 128 + signal.SIGPIPE) or b"Broken pipe" in errors.text():
                        raise
                except BaseException:
                    process.kill()
                    raise
            if process.returncode not in (0, found_nothing):
                raise LiteShieldError(reason_in(errors.text()))

    def output(self, *words: str, stdin: int | IO[bytes] = subprocess.DEVNULL, found_nothing: int = 0) -> bytes:
        with self.started(words, stdin, found_nothing) as pipe:
            output = pipe.read(_LONGEST_OUTPUT)
            if len(output) == _LONGEST_OUTPUT:
                raise LiteShieldError(f"git {words[0]} printed over {_LONGEST_OUTPUT >> 20} MiB")
        return output


class _Errors:
    """Keeps the end of what a sandbox prints, however much that is."""

    def __enter__(self) -> Self:
        reader, self.writer = os.pipe()
        self._kept = b""
        self._thread = threading.Thread(target=self._gather, args=[reader], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.text()

    def text(self) -> bytes:
        """Once the sandbox has ended."""
        if self.writer >= 0:
            os.close(self.writer)
            self.writer = -1
        self._thread.join()
        return self._kept

    def _gather(self, reader: int) -> None:
        with open(reader, "rb", buffering=0) as pipe:
            while chunk := pipe.read(_LONGEST_ERRORS):
                self._kept = (self._kept + chunk)[-_LONGEST_ERRORS:]


def _c_quoted(path: str) -> str:
    """Git's spelling for a path that may hold the colon that separates a list."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'
