"""Counts the lines that run. As for C, only the lines of functions count, since an import alone runs all the others."""

import inspect
import sys
from types import CodeType


def _lines_of_functions(code):
    own = {line for _, _, line in code.co_lines() if line} if code.co_flags & inspect.CO_OPTIMIZED else set()
    inner = [_lines_of_functions(each) for each in code.co_consts if isinstance(each, CodeType)]
    return own.union(*inner)


class LineCounter:
    def __init__(self, sources):
        self._lines = {str(path): _lines_of_functions(compile(path.read_bytes(), path, "exec")) for path in sources}
        self._missed = {path: set(lines) for path, lines in self._lines.items()}

    def __enter__(self):
        sys.settrace(self._note)
        return self

    def __exit__(self, *_):
        sys.settrace(None)

    def _note(self, frame, _event, _argument):
        missed = self._missed.get(frame.f_code.co_filename)
        if not missed or not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
            return None
        missed.discard(frame.f_lineno)
        return self._note

    def counts(self):
        """For each source with a function, how many lines it has and which of them have not run."""
        return {
            path: {"count": len(lines), "missed": sorted(self._missed[path])}
            for path, lines in self._lines.items()
            if lines
        }
