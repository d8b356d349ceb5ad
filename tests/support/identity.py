"""Who runs a command: root, or an ordinary user."""

import os
from dataclasses import dataclass
from typing import Any

import pytest


@dataclass(frozen=True)
class Identity:
    name: str
    uid: int
    gid: int

    def popen_options(self) -> dict[str, Any]:
        if self.uid == os.geteuid():
            return {}
        return {"user": self.uid, "group": self.gid, "extra_groups": []}


_IS_ROOT = os.geteuid() == 0

ROOT = Identity("root", 0, 0)
ORDINARY = Identity("user", 12345, 12345) if _IS_ROOT else Identity("user", os.geteuid(), os.getegid())

needs_root = pytest.mark.skipif(not _IS_ROOT, reason="the tests were not started by root")
as_both_users = pytest.mark.parametrize(
    "identity", [pytest.param(ORDINARY, id="user"), pytest.param(ROOT, id="root", marks=needs_root)]
)
