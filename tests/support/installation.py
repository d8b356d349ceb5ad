"""The installed `liteshield` command, and a copy of it for a user who cannot read the checkout."""

import os
import shutil
import sysconfig
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

import liteshield
from liteshield import resources

COMMAND = Path(sysconfig.get_path("scripts"), "liteshield")


def activated_environment() -> dict[str, str]:
    """Ours, with the installation's commands first on the path."""
    return os.environ | {"PATH": f"{COMMAND.parent}:{os.environ['PATH']}"}


def built_wheel() -> Path:
    """What `make dist` would give."""
    folder = Path(__file__).parents[2] / "build/fleet/dist"
    assert folder.exists(), "run `make prepare-tests`, which builds the wheel"
    (wheel,) = folder.glob("*.whl")
    return wheel


def copy_installation(directory: Path) -> Path:
    """Returns the Python script, which finds its packages beside it. So does the program, there named `command`."""
    packages = Path(sysconfig.get_path("platlib"))
    directory.mkdir()
    for name in _top_level_names("liteshield") & set(os.listdir(packages)):
        if (packages / name).is_dir():
            shutil.copytree(packages / name, directory / name, copy_function=_copy_for_all)
        else:
            _copy_for_all(packages / name, directory / name)
    # In a checkout, the sources and what was built from them are in two places, and neither is site-packages.
    own = {"": Path(liteshield.__file__).parent, "_data": resources.data(""), "_native": resources.native("")}
    for name, source in own.items():
        shutil.copytree(source, directory / "liteshield" / name, copy_function=_copy_for_all, dirs_exist_ok=True)
    _copy_for_all(COMMAND, directory / "command")
    script = directory / "liteshield-python"
    script.write_text(f"#!/usr/bin/python3\n{COMMAND.with_name(script.name).read_text()}")
    for path in (script, *(Path(parent) for parent, _, _ in os.walk(directory))):
        path.chmod(0o755)
    return script


def _top_level_names(distribution: str) -> set[str]:
    """What it and all that it needs at run time have put in site-packages."""
    names = {file.parts[0] for file in metadata.files(distribution) or ()}
    for needed in map(Requirement, metadata.requires(distribution) or ()):
        if needed.marker is None or needed.marker.evaluate({"extra": "gateway"}):
            names |= _top_level_names(needed.name)
    return names


def _copy_for_all(source: str | Path, target: str | Path) -> None:
    """It keeps the file's times, without which Python would compile every module again."""
    shutil.copy2(source, target)
    os.chmod(target, 0o755)
