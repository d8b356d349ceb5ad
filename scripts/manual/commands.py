"""Each command with its arguments and flags, from what `--help` prints."""

import inspect
from collections.abc import Iterator

import click

from liteshield.cli.commands import app
from scripts.manual.markdown import table


def render() -> str:
    commands = list(_below(app, ()))
    index = [(_link(path), _paragraphs(command)[0]) for path, command in commands if len(path) == 1]
    return "\n".join([table(("command", "what it does"), index), *(_section(*each) for each in commands)])


def _below(group: click.Group, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], click.Command]]:
    for name, command in group.commands.items():
        yield (*path, name), command
        if isinstance(command, click.Group):
            yield from _below(command, (*path, name))


def _link(path: tuple[str, ...]) -> str:
    return f"[`{' '.join(path)}`](#{'-'.join(path)})"


def _paragraphs(command: click.Command) -> list[str]:
    """Those that Click prints as they stand are examples for a terminal."""
    paragraphs = inspect.cleandoc(command.help or "").split("\n\n")
    return [" ".join(each.split()) for each in paragraphs if not each.startswith("\b")]


def _section(path: tuple[str, ...], command: click.Command) -> str:
    usage = " ".join(("liteshield", *path, *command.collect_usage_pieces(click.Context(command))))
    parts = [f"{'#' * (len(path) + 1)} {' '.join(path)}\n", f"`{usage}`\n", " ".join(_paragraphs(command)) + "\n"]
    if rows := [(f"`{_spelling(each)}`", _meaning(each)) for each in command.params]:
        parts.append(table(("argument", "meaning"), rows))
    return "\n".join(parts)


def _spelling(parameter: click.Parameter) -> str:
    if not isinstance(parameter, click.Option):
        return parameter.metavar or parameter.human_readable_name
    choices = parameter.type.choices if isinstance(parameter.type, click.Choice) else ()
    value = parameter.metavar or "|".join(str(getattr(choice, "value", choice)) for choice in choices)
    return f"{', '.join(sorted(parameter.opts, key=len))} {value}".strip()


def _meaning(parameter: click.Parameter) -> str:
    default = getattr(parameter.default, "value", parameter.default)
    sentences = [getattr(parameter, "help", None) or ""]
    sentences += ["It is required."] * (isinstance(parameter, click.Option) and parameter.required)
    sentences += ["It can be repeated."] * parameter.multiple
    sentences += [f"The default is `{default}`."] * (isinstance(default, str) and default != "")
    return " ".join(sentences)
