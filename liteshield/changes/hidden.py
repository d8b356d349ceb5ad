"""The paths of an overlay's source that `hide` patterns kept from the run. No change is about any of them."""

import functools
import os
import stat
from collections.abc import Iterable

from liteshield.compiler.hiding import Hiding
from liteshield.policy.patterns import Progress
from liteshield.system.paths import parent


class Hidden:
    def __init__(self, source: str, hidings: Iterable[Hiding]) -> None:
        self.hidings = [hiding for hiding in hidings if hiding.overlaps(source)]
        self._source = source
        self._progress_in = functools.cache(self._find_progress)

    def holds(self, path: str, mode: int) -> bool:
        """`path` is relative to the source, and `mode` is that of the file there."""
        if not self.hidings:
            return False
        folder, name = os.path.split(os.path.join(self._source, path))
        progress = self._progress_in(folder)
        return progress is None or any(each.hides(name, stat.S_ISDIR(mode)) for each in progress)

    def _find_progress(self, folder: str) -> list[Progress] | None:
        """None if the host's folder is hidden itself."""
        name = os.path.basename(folder)
        above = self._progress_in(parent(folder)) if name else []
        if above is None or any(each.hides(name, is_folder=True) for each in above):
            return None
        starting = [Progress.at_root(hiding.patterns) for hiding in self.hidings if hiding.source == folder]
        return [*(each.inside(name) for each in above), *starting]
