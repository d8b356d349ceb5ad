"""Picks the few of the caller's variables without which a replay would look for its files elsewhere."""

import os
import re
from collections.abc import Mapping

from liteshield.policy.credentials import holds_credential
from liteshield.profile.record.host_layout import HostLayout
from liteshield.profile.record.mounts import is_text
from liteshield.profile.record.observer import Observer
from liteshield.system.paths import lineage, within

_LOCALE = re.compile(r"LANG|LANGUAGE|LC_[A-Z]+|TZ")
_SHELL_STATE = {"PATH", "HOME", "PWD", "OLDPWD", "SHELL", "_"}


def choose_environment(
    caller: Mapping[str, str], observer: Observer, workdir: str, layout: HostLayout
) -> dict[str, str]:
    used = observer.files.needs
    reached = {above for path in used for above in lineage(path)}

    def leads_to_a_use(name: str, entry: str) -> bool:
        if not entry or not (os.path.isabs(entry) or name.endswith("PATH")):
            return False
        path = os.path.realpath(os.path.join(workdir, entry))
        is_general = layout.is_broad(path) or layout.is_system(path)
        # Many variables name the project's folder, and only a search path is likely to matter.
        return path in reached and (name.endswith(("PATH", "DIR", "HOME")) or path != workdir) and not is_general

    chosen = {
        name: value
        for name, value in sorted(caller.items())
        if name not in _SHELL_STATE and is_text(name + value) and not holds_credential(name, value)
        if _LOCALE.fullmatch(name) or any(leads_to_a_use(name, entry) for entry in value.split(":"))
    }
    standard = layout.base_environment["PATH"].split(":")
    searched = [
        entry
        for entry in caller.get("PATH", "").split(":")
        if is_text(entry) and os.path.normpath(os.path.join(workdir, entry)) in observer.program_folders
    ]
    if not set(searched) <= set(standard):
        chosen["PATH"] = ":".join(dict.fromkeys([*searched, *standard]))
    shell = caller.get("SHELL", "")
    if is_text(shell) and os.path.realpath(shell) in observer.system_programs:
        chosen["SHELL"] = shell
    home = caller.get("HOME", "")
    real_home = os.path.realpath(home)
    if os.path.isabs(home) and is_text(home) and real_home not in layout.tmpfs:
        project = workdir if not within(real_home, workdir) else None
        if any(within(path, real_home) and not (project and within(path, project)) for path in used):
            chosen["HOME"] = home
    return chosen
