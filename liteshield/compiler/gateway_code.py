"""Finds what the gateway runs on in this installation."""

import importlib.util
import os
import sys
from pathlib import Path

from liteshield import gateway
from liteshield.errors import LiteShieldError, Origin
from liteshield.system.paths import within

_LIBRARIES = ("h11", "wsproto", "cryptography", "_cffi_backend")
_SYSTEM_FOLDERS = ("/usr", "/lib", "/lib64")


def find_code(origin: Origin | None) -> dict[str, Path]:
    """The gateway's modules and libraries, by their paths below a folder from which Python can import them."""
    found = {"liteshield/gateway": Path(gateway.__file__).parent}
    for name in _LIBRARIES:
        specification = importlib.util.find_spec(name)
        if not specification or not specification.origin:
            message = f"network.http needs the Python package {name.replace('_cffi_backend', 'cffi')}, which is missing"
            raise LiteShieldError(message, "install it with: pip install 'liteshield[gateway]'", origin)
        path = Path(specification.origin)
        path = path.parent if specification.submodule_search_locations else path
        found[path.name] = path
    # A wheel keeps the shared libraries that it brings in a folder beside its own.
    beside = [path.with_name(name) for path in found.values() for name in ("cffi.libs", "cryptography.libs")]
    return found | {path.name: path for path in beside if path.is_dir()}


def find_python() -> list[str]:
    """The real path of the interpreter, and then of its libraries' folders unless they are the system's."""
    prefixes = {os.path.realpath(prefix) for prefix in (sys.base_prefix, sys.base_exec_prefix)}
    # A prefix may be a home directory's .local, so its other folders are left out.
    folders = {os.path.join(prefix, name) for prefix in prefixes for name in ("lib", sys.platlibdir)}
    own = [folder for folder in folders if not any(within(folder, each) for each in _SYSTEM_FOLDERS)]
    return [os.path.realpath(sys.executable), *sorted(filter(os.path.isdir, own))]
