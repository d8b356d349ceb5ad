"""Detects a profile's format and translates it into a policy."""

import os
from typing import Protocol

from liteshield.compiler.planner import compile_policy
from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.loader import load_layers
from liteshield.policy.merging import merge
from liteshield.policy.source import read_text
from liteshield.policy.writer import as_layer, render_policy
from liteshield.profile.formats import apparmor, minijail, oci, spo, systemd
from liteshield.profile.formats.draft import Draft
from liteshield.profile.formats.notes import Conversion, header_of


class _Reader(Protocol):
    def recognises(self, text: str) -> bool: ...

    def read(self, text: str, draft: Draft, wanted: str | None) -> None: ...


# In the order of detection: a SeccompProfile holds an OCI profile.
_READERS: dict[str, _Reader] = {"spo": spo, "oci": oci, "systemd": systemd, "apparmor": apparmor, "minijail": minijail}
_ALIASES = {"docker": "oci", "podman": "oci"}
_SYSCALLS_ONLY = ("spo", "oci", "minijail")


def import_file(path: str, source: str | None = None, document: str | None = None) -> Conversion:
    """Raises `LiteShieldError`."""
    origin = Origin.named(path)
    text = read_text(origin)
    name = _ALIASES.get(source, source) if source else _detect(text, origin)
    draft = Draft(origin)
    _READERS[name].read(text, draft, document)
    if name in _SYSCALLS_ONLY:
        draft.notes.add("narrower", "it names no files or network, so the policy has those of base", origin)
    settings = draft.policy()
    try:
        compile_policy(merge([*load_layers(["base"]), as_layer(settings)]))
    except LiteShieldError as error:
        raise LiteShieldError(f"no policy can say this: {error.message}", error.hint, origin) from error
    notes = draft.notes.listed()
    header = header_of(f"Imported from {os.path.basename(path)} ({name}).", notes)
    return Conversion(render_policy(settings, header), notes)


def _detect(text: str, origin: Origin) -> str:
    for name, reader in _READERS.items():
        if reader.recognises(text):
            return name
    problem = "cannot tell the profile's format" if text.strip() else "the file is empty"
    raise LiteShieldError(problem, f"give a profile, and name its format with --from {'|'.join(_READERS)}", origin)
