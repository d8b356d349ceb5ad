"""The `profile` commands. Each module that `commands` imports for the purpose adds its own to `app`."""

import typer

from liteshield.cli.record import record

app = typer.Typer(
    name="profile", help="Record, convert, unite and compare policies.", rich_markup_mode=None, add_completion=False
)
app.command(context_settings={"allow_interspersed_args": False})(record)
