"""Builds the launcher and the services under AddressSanitizer and UndefinedBehaviorSanitizer.

The product's build knows nothing of it: the commands are Meson's own, with flags added.

The runtime, the kvm monitor, lwIP and libext2fs are not instrumented.
"""

import fcntl
import json
import shlex
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from scripts.trusted_lines import link_map, linked_sources

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build"
OUTPUT = BUILD / "sanitised"

_SANITISERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
# Fortified calls would go past the sanitiser's checks. Without optimisation, the build takes half the time.
_FLAGS = f"{_SANITISERS} -O0 -g1 -U_FORTIFY_SOURCE -Wno-psabi"
# GCC 12's sanitiser keeps its heap where a newer kernel may load a position-independent program.
_LINK_FLAGS = f"{_SANITISERS} -no-pie -pthread -Wl,-z,now,--wrap=install_filter"
_TIMEOUT = 900
_PROGRAMS = (
    *("launcher", "core-service", "fs-service", "fs-stored-service"),
    *("net-service", "net-stack-service", "nat-service", "host-init", "host-broker"),
)


def build_programs() -> Path:
    """Returns the folder with the programs. Its `faulty/fs-service` has the faults of planted.c as well."""
    OUTPUT.mkdir(exist_ok=True)
    with (OUTPUT / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (OUTPUT / "build.ninja").write_text(_rules())
        ninja = Path(sysconfig.get_path("scripts"), "ninja")
        subprocess.run([ninja, "--quiet", "-f", OUTPUT / "build.ninja"], cwd=BUILD, check=True, timeout=_TIMEOUT)
    return OUTPUT


def _rules() -> str:
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    trusted = [entry for entry in entries if entry["output"].startswith("native/")]
    compilers = {(BUILD / entry["file"]).resolve(): _compiler(entry) for entry in trusted}
    compilers |= dict.fromkeys((HERE / "hooks.c", HERE / "planted.c"), compilers[ROOT / "native/launcher/main.c"])
    links = {name: _own_sources(name) for name in _PROGRAMS if link_map(name).exists()}
    links["faulty/fs-service"] = [*links["fs-service"], HERE / "planted.c"]
    lines = [
        "builddir = sanitised",
        "rule compile",
        f"  command = $compiler {_FLAGS} -MD -MF $out.d -c $in -o $out",
        "  depfile = $out.d",
        "  deps = gcc",
        "rule link",
        f"  command = cc {_LINK_FLAGS} $in $further -o $out",
    ]
    for source in sorted({source for sources in links.values() for source in sources}):
        lines += [f"build {_object(source)}: compile {source}", f"  compiler = {compilers[source]}"]
    for name, sources in links.items():
        lines += [f"build sanitised/{name}: link {' '.join(map(_object, sources))}", f"  further = {_further(sources)}"]
    return "\n".join([*lines, ""])


def _own_sources(program: str) -> list[Path]:
    return [*(source for source in linked_sources(program) if source.is_relative_to(ROOT / "native")), HERE / "hooks.c"]


def _object(source: Path) -> str:
    return f"sanitised/{source.relative_to(ROOT)}.o"


def _compiler(entry: dict[str, Any]) -> str:
    """Meson ends each command with the files, from -MD on. A compiler cache would slow a first build by half."""
    words = [word for word in shlex.split(entry["command"]) if Path(word).name != "ccache"]
    return shlex.join(words[: words.index("-MD")])


def _further(sources: list[Path]) -> str:
    """The libraries are not ours, and stay as they are. Either can be missing from a build."""
    words = {
        "stack/stack.c": "native/optional/stack/liblwip.a",
        "ext2/volumes.c": "-lext2fs -lcom_err",
        "planted.c": "-Wl,--wrap=mkdirat",
    }
    return " ".join(word for name, word in words.items() if any(source.match(name) for source in sources))


if __name__ == "__main__":
    build_programs()
