"""The manual's pages, taken apart into prose and fenced blocks."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from scripts.manual.pages import PAGES

ROOT = Path(__file__).parents[2]

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str

    def __str__(self) -> str:
        return f"{self.page.name}:{self.line}"

    def steps(self) -> list[tuple[str, list[str]]]:
        """Each command of an `sh` or `console` block, with the output that is shown for it."""
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.language == "sh":
            return [(line, []) for line in lines if line and not line.startswith("#")]
        steps: list[tuple[str, list[str]]] = []
        for line in lines:
            if line.startswith(("$ ", "# ")):
                steps.append((line[2:], []))
            else:
                steps[-1][1].append(line)
        return steps

    def files(self) -> dict[str, str]:
        """What the block shows with `cat`."""
        shown = ((re.fullmatch(r"cat (\S+)", command), output) for command, output in self.steps())
        return {match[1]: "\n".join(output) + "\n" for match, output in shown if match and output}


def blocks(*languages: str) -> list[Block]:
    return [block for page in PAGES for block in _blocks_of(page) if block.language in languages]


def _blocks_of(page: Path) -> Iterator[Block]:
    text = page.read_text()
    for match in _FENCE.finditer(text):
        yield Block(page, text.count("\n", 0, match.start()) + 1, match[1], match[2])


def find_block(page: str, phrase: str) -> Block:
    (block,) = (block for each in PAGES if each.name == page for block in _blocks_of(each) if phrase in block.text)
    return block


def prose(page: Path) -> str:
    return _FENCE.sub("", page.read_text())


def liteshield_arguments(line: str) -> Iterator[list[str]]:
    """Those of each `liteshield` command in a line of shell, also behind a wrapper such as `sudo`."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    command: list[str] = []
    for word in (*lexer, ";"):
        if word not in ("|", "&&", "||", ";", "&", ">", "<"):
            command.append(word)
            continue
        if "liteshield" in command:
            yield command[command.index("liteshield") + 1 :]
        command = []
