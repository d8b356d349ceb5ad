"""The `profile` commands. Each module that `commands` imports for the purpose adds its own to `app`."""

import typer

app = typer.Typer(
    name="profile", help="Record, convert, unite and compare policies.", rich_markup_mode=None, add_completion=False
)
