"""Finds the places in the manual that ask for a table, and fills them."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from scripts import trusted_lines
from scripts.manual import commands, keys, lists, records, syscalls

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted((*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")))
GENERATED = re.compile(r"(<!-- generated: ([\w-]+)(.*?) -->\n).*?(<!-- end -->)", re.DOTALL)

_WRITERS: dict[str, Callable[..., str]] = {
    "commands": commands.render,
    "keys": keys.render,
    "lint-rules": lists.lint_rules,
    "markers": lists.markers,
    "metrics": lists.metrics,
    "records": records.render,
    "role-variables": lists.role_variables,
    "syscalls": syscalls.render,
    "trusted-code": lambda: "\n".join(trusted_lines.table()) + "\n",
}


def with_fresh_tables(text: str, leaving: Collection[str] = ()) -> str:
    def fill(place: re.Match[str]) -> str:
        opening, name, arguments, closing = place.groups()
        return place[0] if name in leaving else f"{opening}\n{_WRITERS[name](*arguments.split())}\n{closing}"

    return GENERATED.sub(fill, text)
