"""Everything that loading, compiling and comparing policies asks about the host's files.

A cached plan is used only while each question that led to it still has the same answer. Code on the way from the
flags of `run` to a plan must therefore ask here, and never the filesystem itself.
native/command/template.c asks them again.
"""

import contextlib
import functools
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar

Fact = tuple[str, str, object]
"""A question, the path that it is about, and the answer."""

_collections: ContextVar[tuple[list[Fact], ...]] = ContextVar("collections", default=())
_resolvers: list[Callable[[str], str]] = [os.path.realpath]


class Collector:
    """Collects the facts that are learnt inside a `with` block, by its own thread."""

    def __enter__(self) -> list[Fact]:
        facts: list[Fact] = []
        self._token = _collections.set((*_collections.get(), facts))
        return facts

    def __exit__(self, *_: object) -> None:
        _collections.reset(self._token)


@contextlib.contextmanager
def remembering_links() -> Iterator[None]:
    """Inside, each real path is looked up once. It is for reviewing many policies, never for launching one."""
    _resolvers.append(functools.cache(os.path.realpath))
    try:
        yield
    finally:
        _resolvers.pop()


def real_path(path: str) -> str:
    answer = _resolvers[-1](path)
    _note("real path", path, answer)
    return answer


def kind(path: str) -> int:
    """The S_IFMT bits of what `path` leads to, or 0 if it leads nowhere."""
    answer = _kind(os.stat, path)
    _note("kind", path, answer)
    return answer


def own_kind(path: str) -> int:
    """As `kind`, but a link is a link."""
    answer = _kind(os.lstat, path)
    _note("own kind", path, answer)
    return answer


def read(path: str, limit: int) -> bytes:
    with open(path, "rb") as file:
        content = file.read(limit)
        is_regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    _note("content", path, content if is_regular else None)
    return content


def version(path: str) -> tuple[int, int, int, int]:
    """Differs once the file has been changed or replaced. The last item is when that happened, in nanoseconds."""
    status = os.stat(path)
    answer = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
    _note("version", path, answer)
    return answer


def names_in(path: str) -> list[str]:
    """Empty if it is no folder that can be listed. Its version changes with each name that comes or goes."""
    if not stat.S_ISDIR(kind(path)):
        return []
    try:
        version(path)
        return os.listdir(path)
    except OSError:
        return []


def offers_fsgsbase(path: str = "/proc/self/auxv") -> bool:
    """Whether the kernel lets programs set their own segment bases, as its auxiliary vector says."""
    at_hwcap2, fsgsbase = 26, 2
    try:
        with open(path, "rb") as file:
            words = memoryview(file.read()).cast("Q")
        answer = bool(dict(zip(words[::2], words[1::2], strict=True)).get(at_hwcap2, 0) & fsgsbase)
    except OSError:
        answer = False  # A process that has changed its user may not read it. The filter then suits any host.
    _note("fsgsbase", path, answer)
    return answer


def still_hold(facts: Iterable[Fact]) -> bool:
    try:
        return all(_ask_again(*fact) == fact[2] for fact in dict.fromkeys(facts))
    except OSError:
        return False


def _ask_again(question: str, path: str, answer: object) -> object:
    if question == "content":
        return read(path, len(answer) + 1) if isinstance(answer, bytes) else b""
    askers = {"real path": real_path, "kind": kind, "own kind": own_kind, "version": version}
    return askers[question](path) if question in askers else answer


def _kind(look_up: Callable[[str], os.stat_result], path: str) -> int:
    try:
        return stat.S_IFMT(look_up(path).st_mode)
    except (OSError, ValueError):
        return 0


def _note(question: str, path: str, answer: object) -> None:
    for collection in _collections.get():
        collection.append((question, str(path), answer))
