"""The `compose` commands and their options. Each imports what it needs when it runs."""

import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from liteshield.cli.options import AuditOption, EventsOption, Format, FormatOption, OutputOption
from liteshield.cli.output import deliver, output_file, print_json

if TYPE_CHECKING:
    from liteshield.cli.compose_target import Target

_EXEC_FAILED = 125

app = typer.Typer(name="compose", rich_markup_mode=None, no_args_is_help=True)


class Document(StrEnum):
    YAML = "yaml"
    JSON = "json"


_Names = Annotated[list[str] | None, typer.Argument(metavar="NAME", help="Workloads; all by default.")]


@app.callback()
def _options(
    context: typer.Context,
    file: Annotated[
        str | None, typer.Option("--file", "-f", metavar="FILE", help="The composition; liteshield.yaml by default.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", "-n", metavar="NAME", help="Its name, in place of the file's.")
    ] = None,
    state: Annotated[
        str | None,
        typer.Option("--state-dir", metavar="DIR", envvar="LITESHIELD_STATE_DIR", help="Its socket and logs."),
    ] = None,
) -> None:
    """Run several workloads together, each in its own sandbox."""
    from liteshield.cli.compose_target import Target

    for option, value in (("--file", file), ("--name", name), ("--state-dir", state)):
        if value == "":
            raise typer.BadParameter("it is empty", param_hint=option)
    context.obj = Target(file, name, state)


def _target(context: typer.Context) -> "Target":
    target: Target = context.obj
    return target


@app.command()
def up(
    context: typer.Context,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return once all are healthy.")] = False,
    audit: AuditOption = False,
    events: EventsOption = None,
    host_user: Annotated[
        str | None, typer.Option("--host-user", metavar="NAME", help="As root, have the sandboxes act as this user.")
    ] = None,
) -> None:
    """Start the workloads in order, and wait until they are healthy.

    Without -d, stay and print their output until interrupted. If one fails to start, all are stopped again.
    """
    from liteshield.cli.compose_up import bring_up

    raise typer.Exit(bring_up(_target(context), detach, audit, events, host_user))


@app.command()
def down(context: typer.Context) -> None:
    """Stop the workloads, each before those that it depends on."""
    from liteshield.cli.compose_text import follow_change

    target = _target(context)
    if connection := target.state.ask("down"):
        follow_change(connection)
    else:
        print(f"{target.name} is not up", file=sys.stderr)


@app.command()
def ps(
    context: typer.Context,
    output_format: FormatOption = Format.TEXT,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 unless all are healthy or finished.")] = False,
) -> None:
    """List the workloads, with their health, CPU time, memory and denials."""
    target = _target(context)
    connection = target.state.ask("ps")
    answer = connection.result() if connection else None
    rows = answer["workloads"] if answer else []
    if output_format is Format.JSON:
        print_json(rows)
    elif rows:
        from liteshield.cli.compose_text import print_table

        print_table(rows)
    else:
        print(f"{target.name} is not up", file=sys.stderr)
    raise typer.Exit(1 if check and not (rows and all(row["ready"] for row in rows)) else 0)


@app.command()
def logs(
    context: typer.Context,
    names: _Names = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the composition is down.")] = False,
    tail: Annotated[
        int | None, typer.Option("--tail", metavar="N", min=0, help="Only each workload's last N lines.")
    ] = None,
    timestamps: Annotated[bool, typer.Option("--timestamps", "-t", help="Show when each line came.")] = False,
) -> None:
    """Print the workloads' output. It is kept until the next `up`."""
    from liteshield.cli.compose_logs import print_logs

    print_logs(_target(context), names or [], follow, tail, timestamps)


@app.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A running workload.")],
    command: Annotated[list[str], typer.Argument(metavar="CMD", help="The program and its arguments.")],
) -> None:
    """Run a command with a workload's files, network and secrets.

    Exits with the command's code, or 125 if LiteShield fails.
    """
    from liteshield.cli import compose_exec
    from liteshield.errors import LiteShieldError

    words = command[1:] if command[0] == "--" else command
    try:
        status = compose_exec.execute(_target(context), name, words)
    except (LiteShieldError, OSError) as error:
        print(error if isinstance(error, LiteShieldError) else LiteShieldError(str(error)), file=sys.stderr)
        status = _EXEC_FAILED
    raise typer.Exit(status)


@app.command()
def kill(
    context: typer.Context,
    names: Annotated[list[str], typer.Argument(metavar="NAME", help="Workloads.")],
    signal: Annotated[str, typer.Option("--signal", "-s", metavar="SIG", help="The signal.")] = "KILL",
) -> None:
    """Send workloads a signal. Their `restart` stays in force."""
    from liteshield.policy.values import parse_signal

    try:
        number = parse_signal(signal)
    except ValueError as error:
        raise typer.BadParameter("; ".join(error.args), param_hint="--signal") from None
    _target(context).ask("kill", names=names, signal=number).result()


@app.command()
def restart(context: typer.Context, names: _Names = None) -> None:
    """Stop workloads and start them again as they were defined, and wait until they are healthy."""
    from liteshield.cli.compose_text import follow_change

    follow_change(_target(context).ask("restart", names=names or []))


@app.command()
def reload(context: typer.Context) -> None:
    """Apply the file to the running composition, touching only what changed.

    Everything is validated first. If a workload then fails, the previous definitions are put back.
    """
    from liteshield.cli.compose_text import follow_change
    from liteshield.compose.definition import define

    target = _target(context)
    # Here too, so that errors name files as the caller did.
    define(target.composition)
    if not follow_change(target.ask("reload", file=target.absolute_file)):
        print("nothing has changed", file=sys.stderr)


@app.command()
def config(
    context: typer.Context,
    output_format: Annotated[Document, typer.Option("--format", help="The output's format.")] = Document.YAML,
) -> None:
    """Validate the composition, and print it with `extends` and the defaults worked in."""
    import json

    from ruamel.yaml import YAML

    from liteshield.compose.definition import define
    from liteshield.compose.resolved import render_composition

    composition = _target(context).composition
    define(composition)
    text = render_composition(composition)
    if output_format is Document.JSON:
        text = json.dumps(YAML(typ="safe", pure=True).load(text), indent=2) + "\n"
    deliver(text, None)


@app.command()
def unit(
    context: typer.Context,
    output: OutputOption = None,
    user: Annotated[str | None, typer.Option("--user", metavar="NAME", help="Run all of it as this user.")] = None,
    host_user: Annotated[
        str | None, typer.Option("--host-user", metavar="NAME", help="Stay root, and pass this to `up`.")
    ] = None,
    audit: AuditOption = False,
    events: EventsOption = None,
    installed_at: Annotated[
        str | None, typer.Option("--installed-at", metavar="FILE", help="Where the composition will be.")
    ] = None,
    executable: Annotated[
        str | None, typer.Option("--executable", metavar="PATH", help="The liteshield to run; this one by default.")
    ] = None,
    user_manager: Annotated[bool, typer.Option("--user-manager", help="For `systemctl --user`.")] = False,
) -> None:
    """Print a systemd unit that keeps the composition up. Install it as liteshield-NAME.service."""
    from liteshield.cli.compose_target import absolute
    from liteshield.compose.definition import define
    from liteshield.compose.unit import Unit, render_unit

    if [user is not None, host_user is not None, user_manager].count(True) > 1:
        raise typer.BadParameter("give only one", param_hint="--user, --host-user and --user-manager")
    target = _target(context)
    file = output_file(output, [target.file])
    define(target.composition)
    described = Unit(
        name=target.composition.name,
        file=absolute(installed_at or target.file),
        executable=absolute(executable or sys.argv[0]),
        user=user,
        host_user=host_user,
        audit=audit,
        events=absolute(events) if events else None,
        state_directory=absolute(target.state_directory) if target.state_directory else None,
        user_manager=user_manager,
    )
    deliver(render_unit(described), file)
