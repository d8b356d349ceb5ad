"""What a run wrote to its overlays: keeping it, showing it, and bringing it into the sources.

changes = Changes("../out")
print([entry.path for entry in changes.list()])
changes.apply(["src"])
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from liteshield.changes.interface import Changes
    from liteshield.changes.results import AppliedOverlay, Entry, FetchedRef

__all__ = ["AppliedOverlay", "Changes", "Entry", "FetchedRef"]


def __getattr__(name: str) -> object:
    """Imported on first use, so that a run that only keeps changes does not pay for these."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{'interface' if name == 'Changes' else 'results'}"), name)
