"""Types the manual's commands into an ordinary user's shell, as they stand."""

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from liteshield.layers import lacks_namespaces
from tests.docs.pages import ROOT, Block
from tests.support.runner import Runner

ISOLATED = ("unshare", "--map-current-user", "--keep-caps", "--net", "--pid", "--fork", "--kill-child", "--mount-proc")


@dataclass(frozen=True)
class Reader:
    """Starts in a folder that has the examples of a clone."""

    shell: Runner
    work: Path

    def follow(self, *commands: str, most_namespaces: str = "") -> str:
        home = self.work / "clone"
        shutil.copytree(ROOT / "examples", home / "examples")
        shutil.copytree(ROOT / "tests/unit/profiles", home / "examples/profiles")
        for path in (home, *home.rglob("*")):
            os.chown(path, self.shell.identity.uid, self.shell.identity.gid)
        helper = shutil.copyfile(Path(__file__).with_name("follow.sh"), self.work / "follow.sh")
        text = "\n".join(("exec 2>&1", f"cd {home}", *commands))
        # Where it cannot be isolated, the tests run in a network of their own.
        words = (helper, text, "prepared") if lacks_namespaces() else (helper, text)
        runner = self.shell if lacks_namespaces() else self.shell.with_prefix(*ISOLATED)
        return runner.with_environment(MOST_NAMESPACES=most_namespaces).run("bash", *words, timeout=300).output


def saving(name: str, text: str) -> str:
    return f"cat >{name} <<'END'\n{text}END\n"


def typed(block: Block, command: str) -> str:
    """A file that the block shows is saved first. `set -e` alone would overlook a failure before `&&`."""
    saved = (saving(name, text) for name, text in block.files().items() if command == f"cat {name}")
    return "".join(saved) + "use_and_interrupt " * ("Ctrl-C" in command) + f"{command}\ntest $? = 0"


def assert_shows(output: str, lines: Iterable[str]) -> None:
    """Numbers and spacing vary."""
    for line in lines:
        pattern = r"\s+".join(re.sub(r"\d+", r"\\d+", re.escape(word)) for word in line.split())
        assert re.search(pattern, output), f"{line!r} is not in:\n{output}"
