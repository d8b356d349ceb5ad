"""Keeps native results between runs, for as long as nothing that they depend on changes."""

import hashlib
import json
import os
import tempfile
from dataclasses import asdict
from pathlib import Path

from tests.cpython import sides
from tests.cpython.execution import Outcome, PartResult
from tests.cpython.modules import PYTHON
from tests.support.identity import Identity

FORMAT = 1


class NativeStore:
    def __init__(self, directory: Path, identity: Identity) -> None:
        inputs = (Path(PYTHON), sides.DRIVER, sides.ISOLATE, Path(sides.__file__))
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
        self._key = {"format": FORMAT, "inputs": digest, "kernel": os.uname().release, "uid": identity.uid}
        self._key["caller"] = os.geteuid()
        self._directory = directory / identity.name
        self._directory.mkdir(parents=True, exist_ok=True)

    def load(self, part: str) -> PartResult | None:
        try:
            stored = json.loads((self._directory / f"{part}.json").read_text())
            if stored["key"] != self._key:
                return None
            return PartResult({name: Outcome(*outcome) for name, outcome in stored["cases"].items()})
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def save(self, part: str, result: PartResult) -> None:
        if result.incidents:
            return
        with tempfile.NamedTemporaryFile("w", dir=self._directory, delete=False) as file:
            json.dump({"key": self._key, "cases": asdict(result)["cases"]}, file)
        os.replace(file.name, self._directory / f"{part}.json")
