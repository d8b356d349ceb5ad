"""One validated file or flag, before it is merged with the others."""

import contextlib
import functools
import itertools
import os
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass

from liteshield.errors import LiteShieldError, Origin, failing_as
from liteshield.policy.document import Node, parse_document
from liteshield.policy.models import Policy
from liteshield.policy.mount_models import AnyMount, host_paths
from liteshield.policy.validation import validate
from liteshield.system import host_facts
from liteshield.system.paths import within

_copy: ContextVar[str | None] = ContextVar("copy", default=None)


@contextlib.contextmanager
def as_copy_of_current_folder(folder: str | None) -> Iterator[None]:
    """Meanwhile, the relative sources of a file in `folder` start from the same place below the current folder."""
    token = _copy.set(folder and host_facts.real_path(folder))
    try:
        yield
    finally:
        _copy.reset(token)


@dataclass(frozen=True)
class Layer:
    policy: Policy
    document: Node
    folder: str
    """What relative sources start from."""
    header: tuple[str, ...] = ()
    """The comment that opens the file."""

    @classmethod
    def from_text(cls, text: str, origin: Origin) -> "Layer":
        return cls.from_document(parse_document(text, origin), text)

    @classmethod
    def from_document(cls, document: Node, text: str) -> "Layer":
        comments = itertools.takewhile(lambda line: line.startswith("#"), text.split("\n"))
        header = tuple(line[1:].removeprefix(" ") for line in comments)
        return cls(validate(document), document, os.path.dirname(document.origin.file), header)

    @classmethod
    def from_settings(cls, settings: Mapping[str, object], origin: Origin) -> "Layer":
        """Settings that come from no file, such as a flag's. They are checked as a file's are."""
        document = Node.of({"version": "1", **settings}, origin)
        return cls(validate(document), document, os.curdir)

    def origin(self, *location: str | int) -> Origin:
        return self.document.find(location).origin

    @functools.cached_property
    def mounts(self) -> Mapping[str, tuple[AnyMount, Origin]]:
        """By path, with absolute sources. Kept, because a thousand policies may extend one preset."""
        mounts: dict[str, tuple[AnyMount, Origin]] = {}
        for index, mount in enumerate(self.policy.filesystem):
            origin = self.origin("filesystem", index)
            if mount.path in mounts:
                hint = f"it is already mounted on line {mounts[mount.path][1].line}; keep one of the two"
                raise LiteShieldError(f"{mount.path} is mounted twice", hint, origin)
            if stated := host_paths(mount):
                mount = mount.model_copy(update={key: self.absolute(path, origin) for key, path in stated.items()})
            mounts[mount.path] = mount, origin
        return mounts

    def absolute(self, source: str, origin: Origin) -> str:
        """`source` as an absolute path. Its own links stay, because the launcher keeps those into /usr as links."""
        with failing_as("cannot find the current directory", "give an absolute source", origin):
            folder = os.sep if os.path.isabs(source) else host_facts.real_path(self.folder)
            if (copy := _copy.get()) and not os.path.isabs(source) and within(folder, copy):
                folder = host_facts.real_path(os.path.relpath(folder, copy))
        path = os.path.join(folder, source.lstrip(os.sep))
        # After a link, ".." leads to the parent of its target, so it cannot just cancel the name before it.
        before, parent, after = f"{path}/".rpartition("/../")
        return os.path.normpath(
            os.path.join(host_facts.real_path(before + parent), after.lstrip(os.sep)) if parent else path
        )
