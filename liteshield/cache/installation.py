"""Lists the files that compiled a plan, so that upgrading or editing any of them ends its use."""

import glob
import os
import site
import sys

from liteshield import resources
from liteshield.system import host_facts


def facts(command: str, unchanged_since_ns: int) -> list[host_facts.Fact] | None:
    """None if a file is newer than that, as the code that is running may then be older than the files."""
    script = os.path.join(os.path.dirname(os.path.realpath(command)), "liteshield-python")
    with host_facts.Collector() as found:
        last_change = max(host_facts.version(path)[-1] for path in (command, script, *installed_files()))
        # A package or a .pth file that is added to one of these can take the place of the modules in use.
        for folder in filter(host_facts.kind, (*site.getsitepackages(), site.getusersitepackages())):
            for path in (folder, *glob.glob(os.path.join(glob.escape(folder), "*.pth"))):
                host_facts.version(path)
    return found if last_change < unchanged_since_ns else None


def installed_files() -> list[str]:
    """Of other packages, the first module stands for the rest, as an installer replaces them together."""
    modules = [module for name, module in list(sys.modules.items()) if _counts(name)]
    sources = [path for module in modules if (path := getattr(module, "__file__", None))]
    presets = resources.data("presets")
    built = [resources.native("launcher"), *presets.parent.glob("*.json"), presets, *presets.iterdir()]
    built += resources.native("programs").glob("*")
    return sorted({sys.executable, *sources, *map(str, built), *_filter_libraries()})


def _counts(module: str) -> bool:
    package = module.partition(".")[0]
    is_first = module in (package, "ruamel.yaml")
    return package == "liteshield" or (is_first and package not in (*sys.stdlib_module_names, "__main__"))


def _filter_libraries() -> list[str]:
    with open("/proc/self/maps", "rb") as maps:
        return [os.fsdecode(line.split(maxsplit=5)[-1].rstrip(b"\n")) for line in maps if b"/libseccomp" in line]
