"""Keeps each part's result as soon as it is there, so that an interrupted run resumes and settings share a reference.

A result is reused for as long as nothing that it depends on changes. One with a hang or a crash is never kept.
"""

import json
import os
import tempfile
from pathlib import Path

from tests.cpython.execution import Outcome, PartResult

FORMAT = 2


class Store:
    def __init__(self, directory: Path, digest: str) -> None:
        self._key = {"format": FORMAT, "inputs": digest, "kernel": os.uname().release, "caller": os.geteuid()}
        self._directory = directory
        self._directory.mkdir(parents=True, exist_ok=True)

    def load(self, part: str) -> PartResult | None:
        try:
            stored = json.loads((self._directory / f"{part}.json").read_text())
            if stored["key"] != self._key:
                return None
            return PartResult(_outcomes(stored["cases"]), _outcomes(stored["fixtures"]))
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def save(self, part: str, result: PartResult) -> None:
        if result.incidents:
            return
        with tempfile.NamedTemporaryFile("w", dir=self._directory, delete=False) as file:
            json.dump({"key": self._key, "cases": result.cases, "fixtures": result.fixtures}, file)
        os.replace(file.name, self._directory / f"{part}.json")


def _outcomes(stored: dict[str, list[str]]) -> dict[str, Outcome]:
    return {name: Outcome(*outcome) for name, outcome in stored.items()}
