"""The commands for named sandboxes. Each imports what it needs when it runs."""

import sys
from typing import Any

import click
from click.exceptions import Exit

from liteshield.cli.options import Format, exec_options, format_option
from liteshield.cli.output import note, print_json

_name_argument = click.argument("name", metavar="NAME", help="A sandbox that `run -d --name` has started.")


@click.command("exec", context_settings={"allow_interspersed_args": False})
@_name_argument
@click.argument("command", metavar="CMD...", nargs=-1, required=True, help="The program and its arguments.")
@exec_options
def execute(name: str, command: tuple[str, ...], **flags: Any) -> None:
    """Run a command inside a named sandbox.

    Exits with the command's code, 124 after --timeout, or 125 if LiteShield fails.
    """
    from functools import partial

    from liteshield.cli import execution
    from liteshield.cli.named_text import ask

    raise Exit(execution.execute(partial(ask, name), command, **flags))


@click.command("cp")
@click.argument("source", metavar="SRC", help="A path, or NAME:PATH.")
@click.argument("destination", metavar="DST", help="NAME:PATH, or a path.")
def copy(source: str, destination: str) -> None:
    """Copy a file or a folder into or out of a named sandbox.

    If DST is a folder, the copy goes inside it. A SRC that ends in /. stands for what the folder holds.
    """
    from liteshield.cli.copying import copy_between

    copy_between(source, destination)


@click.command()
@format_option
def ps(output_format: Format) -> None:
    """List the named sandboxes."""
    from liteshield.named import registry

    found = [each for each in map(registry.describe, registry.names()) if each]
    if output_format is Format.JSON:
        print_json(found)
    else:
        from liteshield.cli.named_text import print_sandboxes

        print_sandboxes(found)
        if not found:
            note("there is no named sandbox; `liteshield compose ps` lists a composition's workloads")


@click.command()
@_name_argument
@click.option("--follow", "-f", is_flag=True, help="Go on printing until it ends.")
@click.option("--tail", metavar="N", type=click.IntRange(min=0), help="Start with only the last N lines.")
def logs(name: str, follow: bool, tail: int | None) -> None:
    """Print a named sandbox's output, with that of its detached commands."""
    from liteshield.cli.compose_logs import PlainPrinter, print_stored
    from liteshield.named import registry

    print_stored(registry.existing(name), [name], PlainPrinter([name]), follow, tail)


@click.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True, help="Named sandboxes.")
@click.option("--timeout", metavar="T", default="10s", help="How long its command has after SIGTERM.")
def stop(names: tuple[str, ...], timeout: str) -> None:
    """End named sandboxes, and remove their logs. A folder of --changes stays."""
    from liteshield.cli.named_text import stop_sandbox
    from liteshield.errors import LiteShieldError
    from liteshield.policy.values import parse_duration

    try:
        grace = parse_duration(timeout)
    except ValueError as error:
        raise click.BadParameter("; ".join(error.args), param_hint="--timeout") from None
    has_failed = False
    for name in names:
        try:
            stop_sandbox(name, grace)
        except LiteShieldError as error:
            print(error, file=sys.stderr)
            has_failed = True
    raise Exit(int(has_failed))


COMMANDS = (execute, copy, ps, logs, stop)
