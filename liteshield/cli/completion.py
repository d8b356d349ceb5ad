"""Completion in a shell. Click knows the commands, flags and choices, and this tells it which words are paths."""

import click
from click.shell_completion import shell_complete

from liteshield.cli import COMPLETION_VARIABLE
from liteshield.cli.commands import app

# By what `--help` calls a value. The commands take these as plain text, and word their own errors.
_FOLDERS = {"DIR"}
_FILES = {"CMD", "ELF", "FILE", "IMG", "NEW", "OLD", "PATH", "POLICY", "SOCKET", "SRC"}


def answer(request: str) -> int:
    _mark_paths(app)
    return shell_complete(app, {}, "liteshield", COMPLETION_VARIABLE, request)


def _mark_paths(command: click.Command) -> None:
    for parameter in command.params:
        kind = (parameter.metavar or parameter.human_readable_name).strip("[].").partition(":")[0]
        if kind in _FOLDERS | _FILES:
            parameter.type = click.Path(file_okay=kind in _FILES)
    if isinstance(command, click.Group):
        for inner in command.commands.values():
            _mark_paths(inner)
