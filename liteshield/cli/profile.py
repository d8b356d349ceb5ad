"""The `profile` commands. Each module that `commands` imports for the purpose adds its own to `app`."""

import typer

from liteshield.cli.formats import export_profile, import_profile
from liteshield.cli.record import record
from liteshield.cli.scan import scan

app = typer.Typer(
    name="profile", help="Record, convert, unite and compare policies.", rich_markup_mode=None, add_completion=False
)
app.command(context_settings={"allow_interspersed_args": False})(record)
app.command()(scan)
app.command("import")(import_profile)
app.command("export")(export_profile)
