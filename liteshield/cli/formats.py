"""`profile import` and `profile export`."""

import os
import sys
from enum import StrEnum
from typing import TYPE_CHECKING

import click

from liteshield.cli.options import EnumChoice, output_option, policy_argument
from liteshield.cli.output import deliver, deliver_draft, output_file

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


def _print_notes(conversion: "Conversion") -> None:
    for note in conversion.notes:
        print(note, file=sys.stderr)


@click.command("import")
@click.argument("file", metavar="FILE", help="Another tool's profile.")
@click.option("--from", "source", type=EnumChoice(Source), help="Its format; detected by default.")
@click.option("--document", metavar="NAME|N", help="Which profile, if the file holds several.")
@output_option
def import_profile(file: str, source: Source | None, document: str | None, output: str | None) -> None:
    """Translate another tool's profile into a policy.

    Lists whatever the policy permits more or less of, and whatever has no counterpart.
    """
    from liteshield.profile.formats.importer import import_file

    output = output_file(output, [file])
    conversion = import_file(file, source, document)
    deliver_draft(conversion.text, output)
    _print_notes(conversion)


@click.command("export")
@policy_argument
@click.option("--to", "target", type=EnumChoice(Target), required=True, help="The format.")
@click.option("--listener", metavar="SOCKET", help="With --to oci: where `liteshield switch` listens.")
@output_option
def export_profile(policy: str, target: Target, listener: str | None, output: str | None) -> None:
    """Translate a policy into another tool's profile.

    Lists whatever the profile permits more or less of.
    """
    from liteshield import compile_policy, load_policy
    from liteshield.profile.formats.exporter import export_plan

    if listener is not None and (target is not Target.OCI or not listener):
        raise click.BadParameter("it takes the path of a socket, and --to oci", param_hint="--listener")
    output = output_file(output, [policy])
    path = None if listener is None else os.path.abspath(listener)
    conversion = export_plan(compile_policy(load_policy(policy)), target, path)
    deliver(conversion.text, output)
    _print_notes(conversion)
