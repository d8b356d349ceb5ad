"""How much a target has been fuzzed since its last finding, kept beside its corpus so that a run can be resumed."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from tests.fuzz.catalogue import Target
from tests.fuzz.running import Effort


def read_effort(target: Target, folder: Path) -> Effort:
    """What was spent on other versions of the target's sources does not count."""
    file = folder / "effort.json"
    stored = json.loads(file.read_text()) if file.exists() else {}
    return Effort(**stored["effort"]) if stored.get("sources") == _digest(target) else Effort()


def write_effort(target: Target, folder: Path, effort: Effort) -> None:
    (folder / "effort.json").write_text(json.dumps({"sources": _digest(target), "effort": asdict(effort)}))


def _digest(target: Target) -> str:
    return hashlib.sha256(b"".join(source.read_bytes() for source in target.sources())).hexdigest()
