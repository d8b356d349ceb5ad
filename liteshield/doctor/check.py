"""The result of one check."""

from typing import Literal, NamedTuple


class Check(NamedTuple):
    """A sandbox cannot start while a check is `failed`; with a `warning` it is slower or lacks a feature."""

    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str = ""
    fix: str = ""
    needed_for: str | None = None
    """The key of a policy that needs it, if not every sandbox does."""

    @classmethod
    def of(cls, name: str, failure: str, fix: str, detail: str = "") -> "Check":
        """A failed check if there is a `failure`, else a passed one that shows `detail`."""
        return cls(name, "failed", failure, fix) if failure else cls(name, "ok", detail)
