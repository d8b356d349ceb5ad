"""The options that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


FormatOption = Annotated[Format, typer.Option("--format", help="The output's format.")]
PolicyArgument = Annotated[str, typer.Argument(metavar="POLICY", help="A policy file, or a preset such as base.")]
OutputOption = Annotated[
    str | None, typer.Option("--output", "-o", metavar="FILE", help="Where to write; standard output by default.")
]
AuditOption = Annotated[
    bool, typer.Option("--audit", help="Let syscalls, writes to mounts and egress go ahead, and report them.")
]
EventsOption = Annotated[
    str | None, typer.Option("--events", metavar="FILE", help="Append each denial to FILE as a line of JSON.")
]
