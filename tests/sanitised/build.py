"""Builds the launcher, with all its services, under AddressSanitizer and UndefinedBehaviorSanitizer.

The product's build knows nothing of it: the commands are Meson's own, with flags added.
"""

import fcntl
import json
import shlex
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build"
OUTPUT = BUILD / "sanitised"

_SANITISERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
# Fortified calls would go past the sanitiser's checks. Without optimisation, the build takes half the time.
_FLAGS = f"{_SANITISERS} -O0 -g1 -U_FORTIFY_SOURCE -Wno-psabi"
# GCC 12's sanitiser keeps its heap where a newer kernel may load a position-independent program.
_LINK_FLAGS = f"{_SANITISERS} -no-pie -pthread -Wl,-z,now,--wrap=install_filter"
_TIMEOUT = 900


def build_launchers() -> Path:
    """Returns the folder with `launcher`, and with `planted`, which has the faults of planted.c as well."""
    OUTPUT.mkdir(exist_ok=True)
    with (OUTPUT / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (OUTPUT / "build.ninja").write_text(_rules())
        ninja = Path(sysconfig.get_path("scripts"), "ninja")
        subprocess.run([ninja, "--quiet", "-f", OUTPUT / "build.ninja"], cwd=BUILD, check=True, timeout=_TIMEOUT)
    return OUTPUT


def _rules() -> str:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    entries = [entry for entry in entries if entry["output"].startswith("native/launcher.p/")]
    sources = {Path(entry["output"]).stem: entry["file"] for entry in entries} | {"hooks": HERE / "hooks.c"}
    objects = " ".join(f"sanitised/{name}.o" for name in sources)
    libraries = _libraries(entries)
    return "\n".join(
        [
            "builddir = sanitised",
            "rule compile",
            f"  command = {_compiler(entries[0])} {_FLAGS} -MD -MF $out.d -c $in -o $out",
            "  depfile = $out.d",
            "  deps = gcc",
            "rule link",
            f"  command = cc {_LINK_FLAGS} $wrapped $in {libraries} -o $out",
            *(f"build sanitised/{name}.o: compile {source}" for name, source in sources.items()),
            f"build sanitised/planted.o: compile {HERE / 'planted.c'}",
            f"build sanitised/launcher: link {objects}",
            f"build sanitised/planted: link {objects} sanitised/planted.o",
            "  wrapped = -Wl,--wrap=mkdirat",
            "",
        ]
    )


def _compiler(entry: dict[str, Any]) -> str:
    """Meson ends each command with the files, from -MD on. A compiler cache would slow a first build by half."""
    words = [word for word in shlex.split(entry["command"]) if Path(word).name != "ccache"]
    return shlex.join(words[: words.index("-MD")])


def _libraries(entries: list[dict[str, Any]]) -> str:
    """They are not ours, and stay as they are. Either can be missing from a build."""
    sources = " ".join(entry["file"] for entry in entries)
    libraries = {"stack/stack.c": "native/optional/stack/liblwip.a", "ext2/volumes.c": "-lext2fs -lcom_err"}
    return " ".join(library for source, library in libraries.items() if source in sources)


if __name__ == "__main__":
    build_launchers()
