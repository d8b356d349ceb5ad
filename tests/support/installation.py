"""The installed `liteshield` command, and a copy of it for a user who cannot read the checkout."""

import shutil
import sysconfig
from pathlib import Path

COMMAND = Path(sysconfig.get_path("scripts"), "liteshield")

# Large packages that only development needs. Leaving them out just saves time.
_SKIPPED = shutil.ignore_patterns("mypy*", "meson*", "pip", "setuptools", "hypothesis", "_pytest", "ast_serialize")


def copy_installation(directory: Path) -> Path:
    """Afterwards, `PYTHONPATH=DIRECTORY /usr/bin/python3 RESULT` is the command."""
    shutil.copytree(sysconfig.get_path("platlib"), directory, ignore=_SKIPPED)
    script = Path(shutil.copyfile(COMMAND, directory / "command.py"))
    for path in (directory, *directory.rglob("*")):
        path.chmod(0o755)
    return script
