"""Changes as a unified diff in Git's form."""

import difflib
import os
import stat
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

from liteshield.changes import upper
from liteshield.changes.baseline import Stamp
from liteshield.changes.source import Source
from liteshield.changes.store import Overlay
from liteshield.changes.survey import Change, kind_of

MAX_TEXT_BYTES = 8 << 20
# difflib can take minutes for two long files that were made to slow it down.
_MAX_COMPARED_PAIRS = 4_000_000
_CONTEXT = 3


def patch_lines(change: Change, overlay: Overlay, source: Source, label: str) -> Iterator[str]:
    """Lines without their ends, and not yet safe for a terminal. The old side is what the source holds now."""
    status = source.look(change.path)
    now = Stamp.of(status) if status else None
    old = _old_content(change.path, now, source)
    new = _new_content(change, overlay)
    modes = [_mode(stamp) for stamp in (now, change.after)]
    if old is not None and new is not None and kind_of(now) != kind_of(change.after):
        yield from _file_lines(label, old, None, modes)
        yield from _file_lines(label, None, new, modes)
    elif old != new or (old is not None and (modes[0] != modes[1] or len(old) > MAX_TEXT_BYTES)):
        yield from _file_lines(label, old, new, modes)


def _mode(stamp: Stamp | None) -> str:
    mode = stamp.mode if stamp else 0
    return f"{stat.S_IFLNK if kind_of(stamp) == 'link' else mode:06o}"


def _start_of(file: BinaryIO) -> bytes:
    return file.read(MAX_TEXT_BYTES + 1)


def _old_content(path: str, now: Stamp | None, source: Source) -> bytes | None:
    if kind_of(now) == "file":
        with source.open(path) as file:
            return _start_of(file)
    return os.fsencode(source.link(path)) if kind_of(now) == "link" else None


def _new_content(change: Change, overlay: Overlay) -> bytes | None:
    if kind_of(change.after) == "file":
        with upper.file_at(overlay.store, change.path) as file:
            return _start_of(file)
    return os.fsencode(change.link) if change.link else None


def _quoted(name: str) -> str:
    """As Git quotes a name, so that none can pass for another line of the diff."""
    if name.isprintable() and '"' not in name and "\\" not in name:
        return name
    plain = set(range(0x20, 0x7F)) - set(b'"\\')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(name)) + '"'


def _file_lines(label: str, old: bytes | None, new: bytes | None, modes: list[str]) -> Iterator[str]:
    first, second = _quoted(f"a/{label}"), _quoted(f"b/{label}")
    yield f"diff --git {first} {second}"
    if old is None:
        yield f"new file mode {modes[1]}"
    elif new is None:
        yield f"deleted file mode {modes[0]}"
    elif modes[0] != modes[1]:
        yield from (f"old mode {modes[0]}", f"new mode {modes[1]}")
    first, second = "/dev/null" if old is None else first, "/dev/null" if new is None else second
    contents = old or b"", new or b""
    if any(len(content) > MAX_TEXT_BYTES for content in contents):
        yield f"Files {first} and {second} are too large to compare"
    elif contents[0] == contents[1]:
        return
    elif any(b"\0" in content for content in contents):
        yield f"Binary files {first} and {second} differ"
    else:
        # Patch takes a name to end at its first blank, unless a tab follows.
        for sign, name in (("---", first), ("+++", second)):
            yield f"{sign} {name}\t" if " " in name else f"{sign} {name}"
        yield from _hunks(*map(_lines, contents))


def _lines(content: bytes) -> list[str]:
    *whole, last = content.decode(errors="surrogateescape").split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])


class _Matcher(difflib.SequenceMatcher[str]):
    """Stops looking for shared lines once its budget is spent. The diff is then longer, and still right."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._old = old
        # In a long file, difflib starts no match from a line that makes up over a hundredth of it.
        self._costs = {line: count for line, count in Counter(new).items() if count <= max(200, len(new) // 100 + 1)}
        self._budget = _MAX_COMPARED_PAIRS

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        if self._budget > 0:
            self._budget -= sum(1 + self._costs.get(line, 0) for line in self._old[alo:ahi])
        return super().find_longest_match(alo, ahi, blo, bhi) if self._budget > 0 else difflib.Match(alo, blo, 0)


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    for group in _Matcher(old, new).get_grouped_opcodes(_CONTEXT):
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@"
        for tag, old_start, old_end, new_start, new_end in group:
            yield from _marked(" " if tag == "equal" else "-", old[old_start:old_end])
            yield from _marked("+", [] if tag == "equal" else new[new_start:new_end])


def _span(start: int, end: int) -> str:
    if end == start:
        return f"{start},0"
    return str(start + 1) if end - start == 1 else f"{start + 1},{end - start}"


def _marked(sign: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield sign + line.removesuffix("\n")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"
