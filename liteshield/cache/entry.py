"""Stores the plan of a `liteshield run` that the cache did not have. Whatever goes wrong, nothing is stored."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from liteshield.cache import folder, installation
from liteshield.cache.excerpts import find_excerpts
from liteshield.cache.template import make_template
from liteshield.compiler.records import encode_records
from liteshield.policy.merging import MergedPolicy
from liteshield.system.host_facts import Fact

# A file's times come from a coarse clock, and Python had read a few files before it could look at its own.
_SETTLING_NANOSECONDS = 250_000_000


class Miss(NamedTuple):
    command: str
    """The `liteshield` program that found no entry."""
    arguments: Sequence[str]
    """Those after `run`."""
    environment: Mapping[bytes, bytes]
    started_ns: int
    facts: Sequence[Fact]
    policy: MergedPolicy

    def keep(self, launcher: str, plan: bytes) -> None:
        """Stores the `plan` that the facts led to, if a hit would give the same."""
        files = {path: answer for _, path, answer in self.facts if isinstance(answer, bytes)}
        with suppress(OSError):
            installed = installation.facts(self.command, unchanged_since_ns=self.started_ns - _SETTLING_NANOSECONDS)
            if installed is None:
                return
            excerpts = find_excerpts(self.policy, files)
            if template := make_template([*installed, *self.facts], launcher, plan, self.policy, excerpts):
                self._store(encode_records([(template, b"".join(files.values()), plan)]))

    def _store(self, unsigned: bytes) -> None:
        words = [self.command, "--sign-entry", *self.arguments]
        signing = subprocess.run(words, input=unsigned, capture_output=True, env=self.environment, check=False)
        if signing.returncode == 0 and signing.stdout:
            path, name, entry = signing.stdout.split(b"\0", 2)
            folder.write_entry(os.fsdecode(path), os.fsdecode(name), entry)
