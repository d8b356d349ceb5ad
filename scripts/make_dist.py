"""make_dist.py FOLDER [PIP OPTION]...

Puts the wheel for other machines in FOLDER, in the place of an earlier one. It is pip's wheel with a manylinux tag and
the notices of the libraries that it holds.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

ROOT = Path(__file__).parents[1]
# The programs need no library of the host's, so the oldest glibc that today's wheels name will do.
PLATFORM = "manylinux_2_17_x86_64"

# Debian's and Ubuntu's notices refer to the licences' texts, which lie in a folder of their own.
SYSTEM_NOTICES = {
    "glibc": "/usr/share/doc/libc6-dev/copyright",
    "libext2fs": "/usr/share/doc/libext2fs-dev/copyright",
    "libcom_err.texi.gz": "/usr/share/doc/comerr-dev/com_err.texi.gz",  # Only its manual has its terms.
    "GPL-2": "/usr/share/common-licenses/GPL-2",
    "LGPL-2": "/usr/share/common-licenses/LGPL-2",
    "LGPL-2.1": "/usr/share/common-licenses/LGPL-2.1",
}


def call(module: str, *words: str | Path) -> None:
    if subprocess.run([sys.executable, "-m", module, *words], stdout=subprocess.DEVNULL, check=False).returncode:
        sys.exit(f"make_dist: {module} failed")


def notices() -> dict[str, Path]:
    options = json.loads((ROOT / "build/meson-info/intro-buildoptions.json").read_bytes())
    (lwip,) = (option["value"] for option in options if option["name"] == "lwip_source")
    ours = {"lwIP": Path(lwip, "COPYING"), "README.md": ROOT / "docs/reference/licences.md"}
    return {name: Path(path) for name, path in SYSTEM_NOTICES.items()} | ours


def add_notices(tree: Path) -> None:
    (information,) = tree.glob("*.dist-info")
    folder = information / "licenses/third-party"
    folder.mkdir(parents=True)
    for name, path in notices().items():
        if not path.is_file():
            sys.exit(f"make_dist: the notice {path} is missing; build on Debian or Ubuntu, with /usr/share/doc")
        shutil.copyfile(path, folder / name)


def require_static_programs(tree: Path) -> None:
    for path in filter(Path.is_file, tree.rglob("*")):
        with path.open("rb") as file:
            if file.read(4) == b"\x7fELF" and any(ELFFile(file).iter_segments("PT_INTERP")):
                sys.exit(f"make_dist: {path.name} needs this host's libraries; install the static C library")


def main(folder: Path, pip_options: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        built, unpacked, packed = (Path(name, step) for step in ("built", "unpacked", "packed"))
        call("pip", "wheel", *pip_options, "--wheel-dir", built, ROOT)
        call("wheel", "unpack", "--dest", unpacked, *built.iterdir())
        (tree,) = unpacked.iterdir()
        require_static_programs(tree)
        add_notices(tree)
        packed.mkdir()
        call("wheel", "pack", "--dest-dir", packed, tree)
        call("wheel", "tags", "--remove", "--platform-tag", PLATFORM, *packed.iterdir())
        (wheel,) = packed.iterdir()
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in folder.glob("liteshield-*.whl"):
            earlier.unlink()
        print(shutil.move(wheel, folder))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
