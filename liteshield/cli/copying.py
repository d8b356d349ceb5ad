"""`liteshield cp`. What comes out of a sandbox is unpacked by a confined child, beneath the destination alone."""

import contextlib
import os
import re
from collections.abc import Callable
from typing import IO

from liteshield.cli.execution import as_given
from liteshield.cli.named_text import ask
from liteshield.cli.output import note
from liteshield.confinement import FILES, Job, Report, any_use_of, run_confined
from liteshield.errors import LiteShieldError, failing_as
from liteshield.manager.commands import archive
from liteshield.manager.commands.frames import Task
from liteshield.policy.names import NAME
from liteshield.system import folders, kernel

_CALLS = {**FILES, **any_use_of("mkdirat", "symlinkat", "renameat", "renameat2", "unlinkat", "fchmod", "utimensat")}
_LONGEST_COMPLAINT = 64 << 10


def copy_between(source: str, destination: str) -> None:
    inside = [re.fullmatch(f"({NAME}):(.*)", each, re.DOTALL) for each in (source, destination)]
    match inside:
        case [None, re.Match() as found] if source:
            _copy_in(source, found[1], found[2] or ".")
        case [re.Match() as found, None] if destination:
            _copy_out(found[1], found[2] or ".", destination)
        case _:
            hint = "write one as NAME:PATH and the other as a path; put ./ before a path that has a colon"
            raise LiteShieldError("cp copies between the host and one sandbox", hint)


def _last_name(path: str) -> str:
    """A dot stands for what the folder holds."""
    name = os.path.basename(path.rstrip("/"))
    return "." if name in ("", "..") else name


def _skip(path: str) -> None:
    note(f"{path} is no file, folder or link, and is left out")


def _copy_in(source: str, name: str, path: str) -> None:
    def send(pipe: IO[bytes]) -> None:
        archive.pack(pipe, folder, os.path.basename(real) or ".", source, _skip, _last_name(source))

    real = os.path.realpath(source)
    with failing_as(f"cannot read {source}"):
        os.stat(real)
        folder = os.open(os.path.dirname(real), os.O_PATH)
    with folders.closing(folder):
        _converse(name, Task.UNPACK, [path], send)


def _copy_out(name: str, path: str, destination: str) -> None:
    def unpack(pipe: IO[bytes], report: Report) -> bool:
        try:
            archive.unpack(pipe, archive.read_header(pipe), folder, own_name, target, report)
        except archive.CutShortError:
            return False
        except OSError as error:
            raise LiteShieldError(f"cannot write {error.filename}: {error.strerror}") from None
        return True

    def receive(pipe: IO[bytes]) -> None:
        job = Job(
            "liteshield-cp",
            "copying out of a sandbox",
            _CALLS,
            [pipe.fileno()],
            writes=[folder],
            capabilities=["CAP_DAC_OVERRIDE"],
        )
        if run_confined(job, lambda report: unpack(pipe, report), lambda path: _skip(str(path))) is not True:
            raise archive.CutShortError

    is_folder = os.path.isdir(destination) or destination.endswith("/")
    target = os.path.join(destination, _last_name(path)) if is_folder else destination
    parent, own_name = os.path.split(target)
    with failing_as(f"cannot write to {parent or '.'}"):
        folder = os.open(parent or ".", os.O_RDONLY | os.O_DIRECTORY)
    with folders.closing(folder):
        _converse(name, Task.PACK, [path, "follow"], receive)


def _converse(name: str, task: Task, words: list[str], work: Callable[[IO[bytes]], None]) -> None:
    """Does `work` with a pipe to or from the sandbox's side, whose failure is the likelier cause of any other."""
    reader, writer = os.pipe()
    ours, theirs = (reader, writer) if task is Task.PACK else (writer, reader)
    with open(kernel.memfd_create("liteshield-errors"), "rb") as errors, open(os.devnull, "r+b") as nothing:
        with folders.closing(theirs):
            streams = (nothing.fileno(), theirs) if task is Task.PACK else (theirs, nothing.fileno())
            connection = ask(name, "exec", (*streams, errors.fileno()), words=[*map(as_given, words)], task=task)
        is_whole = False
        try:
            with contextlib.suppress(BrokenPipeError, archive.CutShortError):
                with open(ours, "rb" if task is Task.PACK else "wb") as pipe:
                    work(pipe)
                is_whole = True
        except OSError as error:
            raise LiteShieldError(f"cannot read {error.filename}: {error.strerror}") from None
        answer = connection.result()
        said = os.pread(errors.fileno(), _LONGEST_COMPLAINT, 0)
    if answer is None or answer["exit"] or not is_whole:
        raise _failure(name, words[0], answer["exit"] if answer else 0, said)


def _failure(name: str, path: str, code: int, said: bytes) -> LiteShieldError:
    """Standard error has the names on the way to what failed, and LiteShield's own lines."""
    own = re.compile(rb"liteshield: [a-z]+: ([^\n\0]*)\n(?:  hint: ([^\n\0]*)\n)?")
    error = archive.failure(code, own.sub(b"", said), path)
    if found := own.search(said):
        cause, hint = (os.fsdecode(text or b"") for text in found.groups())
        return LiteShieldError(f"cannot copy {name}:{error.filename}: {cause}", hint)
    return LiteShieldError(f"cannot copy {name}:{error.filename}: {error.strerror}")
