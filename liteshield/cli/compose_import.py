"""`compose import`."""

import os
import sys

import click

from liteshield.cli.options import output_option
from liteshield.cli.output import deliver_draft, note, output_file
from liteshield.errors import failing_as


@click.command("import")
@click.argument("file", metavar="FILE", help="A Docker Compose file.")
@output_option
def import_composition(file: str, output: str | None) -> None:
    """Translate a Docker Compose file into a composition.

    Lists what is left to do, what the composition permits more or less of, and what is left out. Credentials become
    secrets.
    """
    from liteshield.docker_compose import importer
    from liteshield.docker_compose.secrets import write_secrets

    output = output_file(output, [file])
    imported = importer.import_composition(file, output, os.environ)
    output = output_file(output, imported.inputs)
    if imported.secret_files:
        for kept in write_secrets(imported.place, imported.secret_files, imported.mounted_files):
            note(f"note: a secret is replaced, and the earlier one is kept as {kept}")
    if imported.needs_archives and imported.place.is_file:
        with failing_as(f"cannot make {(folder := imported.place.beside('images'))}", "move away what has that name"):
            os.makedirs(folder, exist_ok=True)
    deliver_draft(imported.conversion.text, output)
    for line in imported.conversion.notes:
        print(line, file=sys.stderr)
