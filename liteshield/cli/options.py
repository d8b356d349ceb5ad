"""The options and the kinds of parameter that several commands share."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any

import click


class Group(click.Group):
    """Its help lists the commands in the order in which they were added, and leaving the command out is wrong usage."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.no_args_is_help = False

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


class EnumChoice(click.Choice[StrEnum]):
    """A member of an enumeration, spelt as its value. Click itself would ask for its name."""

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice)


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


format_option = click.option(
    "--format", "output_format", type=EnumChoice(Format), default=Format.TEXT.value, help="The output's format."
)
policy_argument = click.argument("policy", help="A policy file, or a preset such as base.")
output_option = click.option("--output", "-o", metavar="FILE", help="Where to write; standard output by default.")
audit_option = click.option(
    "--audit", is_flag=True, help="Let syscalls, writes to mounts and egress go ahead, and report them."
)
events_option = click.option("--events", metavar="FILE", help="Append each denial to FILE as a line of JSON.")
policies_option = click.option(
    "--policy", "-p", "policies", metavar="POLICY", multiple=True, help="A policy file or preset. Later ones win."
)
report_option = click.option("--report", metavar="FILE", help="Write how the workload ended and what it used, as JSON.")
host_user_option = click.option("--host-user", metavar="NAME", help="When started by root, act on the host as NAME.")


def command_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option("--env", "-e", metavar="K[=V]", multiple=True, help="Set a variable, or pass the caller's in."),
        click.option("--workdir", "-w", metavar="DIR", help="Where CMD starts."),
        click.option("--timeout", metavar="T", help="Kill CMD and all that it started after T, as in 30s."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def exec_options(command: Callable[..., None]) -> Callable[..., None]:
    text = "Return once CMD has started. Its output goes to the log."
    return command_options(click.option("--detach", "-d", is_flag=True, help=text)(command))
