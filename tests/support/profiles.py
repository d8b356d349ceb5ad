"""Imports other tools' profiles, and asks the resulting plan what it permits."""

import operator
from dataclasses import dataclass
from pathlib import Path

from liteshield import Plan, compile_policy, load_policy
from liteshield.profile.formats.importer import import_file
from liteshield.profile.formats.notes import Note

SAMPLES = Path(__file__).parents[1] / "unit" / "profiles"


def permits(plan: Plan, name: str, *arguments: int) -> bool:
    decision = next(decision for decision in plan.decisions if decision.syscall.name == name)
    values = [*arguments, *[0] * 6]
    matches: dict[str, list[bool]] = {"allow": [], "block": []}
    for condition in decision.conditions:
        checks = condition.entry.args
        matches[condition.effect].append(
            all(getattr(operator, c.op)(values[c.index] & c.mask, c.value) for c in checks)
        )
    return not decision.refusal and any(matches["allow"] or [True]) and not any(matches["block"])


def said(notes: list[Note], effect: str) -> str:
    return "\n".join(note.message for note in notes if note.effect == effect)


@dataclass(frozen=True)
class Imported:
    text: str
    plan: Plan
    notes: list[Note]

    def permits(self, name: str, *arguments: int) -> bool:
        return permits(self.plan, name, *arguments)

    def said(self, effect: str) -> str:
        return said(self.notes, effect)

    @property
    def mounts(self) -> dict[str, str]:
        """Those that base does not give: ro or rw for a host mount, and otherwise the type."""
        own = (mount for mount in self.plan.mounts if not mount.origin.preset)
        return {m.path: m.type if m.type != "host" else "rw" if m.writable else "ro" for m in own}


def import_profile(path: Path, scratch: Path, source: str | None = None, document: str | None = None) -> Imported:
    text, notes = import_file(str(path), source, document)
    (scratch / "imported.yaml").write_text(text)
    return Imported(text, compile_policy(load_policy(scratch / "imported.yaml")), notes)
