"""`profile import` and `profile export`."""

import os
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from liteshield.cli.options import OutputOption, PolicyArgument
from liteshield.cli.output import deliver, output_file

if TYPE_CHECKING:
    from liteshield.profile.formats.notes import Conversion


class Source(StrEnum):
    OCI = "oci"
    DOCKER = "docker"
    PODMAN = "podman"
    SPO = "spo"
    MINIJAIL = "minijail"
    SYSTEMD = "systemd"
    APPARMOR = "apparmor"


class Target(StrEnum):
    OCI = "oci"
    SPO = "spo"
    SYSTEMD = "systemd"


def _deliver(conversion: "Conversion", output: str | None) -> None:
    deliver(conversion.text, output)
    for note in conversion.notes:
        print(note, file=sys.stderr)


def import_profile(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Another tool's profile.")],
    source: Annotated[Source | None, typer.Option("--from", help="Its format; detected by default.")] = None,
    document: Annotated[
        str | None, typer.Option("--document", metavar="NAME|N", help="Which profile, if the file holds several.")
    ] = None,
    output: OutputOption = None,
) -> None:
    """Translate another tool's profile into a policy.

    Lists whatever the policy permits more or less of, and whatever has no counterpart.
    """
    from liteshield.profile.formats.importer import import_file

    output = output_file(output, [file])
    _deliver(import_file(file, source, document), output)


def export_profile(
    policy: PolicyArgument,
    target: Annotated[Target, typer.Option("--to", help="The format.")],
    listener: Annotated[
        str | None,
        typer.Option("--listener", metavar="SOCKET", help="With --to oci: where `liteshield switch` listens."),
    ] = None,
    output: OutputOption = None,
) -> None:
    """Translate a policy into another tool's profile.

    Lists whatever the profile permits more or less of.
    """
    from liteshield import compile_policy, load_policy
    from liteshield.profile.formats.exporter import export_plan

    if listener is not None and (target is not Target.OCI or not listener):
        raise typer.BadParameter("it takes the path of a socket, and --to oci", param_hint="--listener")
    output = output_file(output, [policy])
    path = None if listener is None else os.path.abspath(listener)
    _deliver(export_plan(compile_policy(load_policy(policy)), target, path), output)
