"""Picks those of the caller's variables that the workload plausibly reads, and names the rest.

The locale, the time zone, and the variables of `-e` or of a unit are always kept. PATH is kept if a program came from a
folder that `base` does not search, with only the folders that were used. HOME is kept if files there were used outside
the working directory, and SHELL if the workload ran it. Any other is kept if it leads to a file that was used. One that
does not describe the caller's session is also kept if the command or a file that was read holds its name, or if it
starts with a program's name.
"""

import os
import re
from collections.abc import Collection, Mapping, Sequence

from liteshield.profile.record.host_layout import HostLayout
from liteshield.profile.record.launch import Launch
from liteshield.profile.record.mentions import mentioned
from liteshield.profile.record.mounts import is_text
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.observer import Observer
from liteshield.system.paths import lineage, within

_LOCALE = re.compile(r"LANG|LANGUAGE|LC_[A-Z]+|TZ")
# These describe the caller's session, which a replay is not part of. A C library or a shell names many of them.
_SESSION = re.compile(
    r"PATH|HOME|PWD|OLDPWD|SHELL|SHLVL|_|USER|LOGNAME|MAIL|HOSTNAME|TE?MP(DIR)?|TERM(_.*)?|COLORTERM|LS_COLORS|LINES"
    r"|COLUMNS|PS[0-4]|HIST[A-Z]+|(WAYLAND_)?DISPLAY|XAUTHORITY|TMUX(_PANE)?|STY|MOTD_SHOWN|LESS(OPEN|CLOSE)"
    r"|NOTIFY_SOCKET|INVOCATION_ID|JOURNAL_STREAM|(SSH|SUDO|XDG|DBUS|GPG|LISTEN|WATCHDOG|SYSTEMD|LITESHIELD|BASH_FUNC)_.*"
)
_SHELL_STATE = {"PATH", "HOME", "PWD", "OLDPWD", "SHELL", "_"}
_ACCOUNT = {"USER", "LOGNAME"}
_SHORTEST_PREFIX = 3


def choose_environment(
    launch: Launch, observer: Observer, command: Sequence[str], layout: HostLayout, notes: Notes
) -> dict[str, str]:
    """Credentials are among them. `command` is the launch's, without its own."""
    caller = {name: value for name, value in launch.environment.items() if is_text(name + value)}
    chosen = _leading_to_files(caller, observer, launch.workdir, layout)
    chosen |= {name: value for name, value in caller.items() if name in launch.kept or _LOCALE.fullmatch(name)}
    others = {name for name in caller.keys() - chosen.keys() if not _SESSION.fullmatch(name)}
    if launch.account:
        chosen |= {name: caller[name] for name in _ACCOUNT & caller.keys()}
    read = {name for name in others if _has_prefix_of(observer.programs, name)}
    read |= mentioned(others - read, command, observer.files_read)
    chosen |= {name: caller[name] for name in read}
    if left := sorted(name for name in launch.environment.keys() - chosen.keys() if not _SESSION.fullmatch(name)):
        hint = "nothing that the workload ran or read names them; if it reads one, record with -e NAME"
        notes.remark(f"these variables are not kept: {' '.join(left)}", hint)
    return dict(sorted(chosen.items()))


def _has_prefix_of(programs: Collection[str], name: str) -> bool:
    """A program may put such names together as it runs, as etcd does with ETCD_NAME."""
    prefix, _, rest = name.lower().partition("_")
    stems = (re.split("[^a-z]", os.path.basename(program))[0] for program in programs)
    return bool(rest) and len(prefix) >= _SHORTEST_PREFIX and prefix in stems


def _leading_to_files(
    caller: Mapping[str, str], observer: Observer, workdir: str, layout: HostLayout
) -> dict[str, str]:
    """Those without which a replay would look for its files elsewhere."""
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
        for name, value in caller.items()
        if name not in _SHELL_STATE and any(leads_to_a_use(name, entry) for entry in value.split(":"))
    }
    standard = layout.base_environment["PATH"].split(":")
    searched = [
        entry
        for entry in caller.get("PATH", "").split(":")
        if os.path.normpath(os.path.join(workdir, entry)) in observer.program_folders
    ]
    if not set(searched) <= set(standard):
        chosen["PATH"] = ":".join(dict.fromkeys([*searched, *standard]))
    shell = caller.get("SHELL", "")
    if os.path.realpath(shell) in observer.programs and layout.provider(os.path.realpath(shell)) == "host":
        chosen["SHELL"] = shell
    home = caller.get("HOME", "")
    real_home = os.path.realpath(home)
    if os.path.isabs(home) and real_home not in layout.tmpfs:
        project = workdir if not within(real_home, workdir) else None
        if any(within(path, real_home) and not (project and within(path, project)) for path in used):
            chosen["HOME"] = home
    return chosen
