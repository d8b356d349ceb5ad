"""Render one C template from a table in policies/: render.py TABLE TEMPLATE OUTPUT."""

import errno
import os
import sys
from pathlib import Path

import jinja2
from ruamel.yaml import YAML

# Each of these numbers has two names.
_USUAL_NAMES = ("EAGAIN", "EDEADLK", "EOPNOTSUPP")


def main(table: Path, template: Path, output: Path) -> None:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    data = YAML(typ="safe").load(table)
    names = dict(errno.errorcode) | {getattr(errno, name): name for name in _USUAL_NAMES}
    errors = [(number, name, os.strerror(number)) for number, name in sorted(names.items())]
    text = environment.from_string(template.read_text(encoding="utf-8")).render(data, errors=errors)
    notice = f"/* Generated from {table.name} by {template.name}. Do not edit. */\n"
    output.write_text(notice + text, encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
