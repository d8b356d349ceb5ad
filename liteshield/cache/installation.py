"""Lists the files that compiled a plan, so that upgrading or editing any of them ends its use."""

import os
import sys

from liteshield import resources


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
