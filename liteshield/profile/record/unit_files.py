"""Finds a systemd service by its name, with its drop-ins, and reads the files of variables that it names."""

import glob
import os
import re
from pathlib import Path

from liteshield.errors import LiteShieldError, Origin, failing_as, quoted
from liteshield.profile.formats.systemd_expansion import SYSTEM_FOLDERS, name_specifiers
from liteshield.profile.formats.systemd_syntax import Service, read_settings

_FOLDERS = tuple(f"{top}/systemd/system" for top in ("/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"))
"""The first that has a name wins."""
_ASSIGNMENT = re.compile(
    r"""^[ \t]*([A-Za-z_]\w*)[ \t]*=[ \t]*((?:'[^']*'|"(?:[^"\\]|\\.)*")*)((?:[^\n\\]|\\.)*)""", re.M | re.S | re.A
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)\"""", re.S)


def load_service(unit: str) -> Service:
    """`unit` is a name such as `nginx` or `postgresql@15-main`, or the path of a file."""
    folder, name = os.path.split(unit if unit.endswith(".service") else f"{unit}.service")
    if name.endswith("@.service"):
        raise LiteShieldError(f"{name} is a template", f"name an instance, as in {name.replace('@', '@NAME')}")
    folders = (folder,) if folder else _FOLDERS
    names = list(dict.fromkeys([name, re.sub("@.*", "@.service", name)]))
    candidates = (os.path.join(place, each) for each in names for place in folders)
    main = next(filter(os.path.exists, candidates), None)
    if main is None:
        hint = "give a name that `systemctl list-unit-files` shows, or the path of a .service file"
        raise LiteShieldError(f"there is no unit {quoted(unit)}", hint)
    # An alias is a link, and the drop-ins of both names apply.
    names.append(os.path.basename(os.path.realpath(main)))
    drop_ins = {
        os.path.basename(path): path
        for place in reversed(folders)
        for each in reversed(names)
        for path in glob.glob(f"{glob.escape(os.path.join(place, each))}.d/*.conf")
    }
    files = [main, *(drop_ins[each] for each in sorted(drop_ins))]
    settings = [
        each for file in files for each in read_settings(_text(file), Origin.named(file)) if each.section == "Service"
    ]
    host = os.uname().nodename
    return Service(settings, SYSTEM_FOLDERS | {"H": host, "l": host.partition(".")[0]} | name_specifiers(name, ""))


def read_variables(pattern: str) -> dict[str, str]:
    """`pattern` is the value of EnvironmentFile=. After a dash, it need not exist."""
    path = pattern.removeprefix("-")
    files = sorted(glob.glob(path)) or ([path] if path == pattern else [])
    return {found[1]: _value(found[2], found[3]) for file in files for found in _ASSIGNMENT.finditer(_text(file))}


def _value(in_quotes: str, bare: str) -> str:
    pieces = (single + _unescaped(double, r'["\\`$\n]') for single, double in _QUOTED.findall(in_quotes))
    return "".join(pieces) + _unescaped(bare.strip(), r"[\s\S]")


def _unescaped(text: str, escapable: str) -> str:
    return re.sub(rf"\\({escapable})", lambda found: found[1].strip("\n"), text)


def _text(file: str) -> str:
    with failing_as(f"cannot read {file}", "check that it exists, or use sudo"):
        return Path(file).read_text(errors="replace")
