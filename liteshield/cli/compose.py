"""The `compose` commands and their options. Each imports what it needs when it runs."""

import contextlib
import sys
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import click
from click.exceptions import Exit

from liteshield.cli.options import (
    EnumChoice,
    Format,
    Group,
    audit_option,
    command_options,
    events_option,
    exec_options,
    format_option,
    output_option,
)
from liteshield.cli.output import deliver, note, output_file, print_json

if TYPE_CHECKING:
    from liteshield.cli.compose_target import Target
    from liteshield.compose.state import State


class Document(StrEnum):
    YAML = "yaml"
    JSON = "json"


_names_argument = click.argument("names", metavar="[NAME]...", nargs=-1, help="Workloads; all by default.")


@click.group("compose", cls=Group)
@click.option("--file", "-f", metavar="FILE", help="The composition; liteshield.yaml by default.")
@click.option("--name", "-n", metavar="NAME", help="Its name, in place of the file's.")
@click.option(
    "--state-dir", "state", metavar="DIR", envvar="LITESHIELD_STATE_DIR", show_envvar=True, help="Its socket and logs."
)
@click.pass_context
def app(context: click.Context, file: str | None, name: str | None, state: str | None) -> None:
    """Run several workloads together, each in its own sandbox."""
    from liteshield.cli.compose_target import Target

    for option, value in (("--file", file), ("--name", name), ("--state-dir", state)):
        if value == "":
            raise click.BadParameter("it is empty", param_hint=option)
    context.obj = Target(file, name, state)


def _target(context: click.Context) -> "Target":
    target: Target = context.obj
    return target


@app.command()
@click.option("--detach", "-d", is_flag=True, help="Return once all are healthy.")
@audit_option
@events_option
@click.option("--host-user", metavar="NAME", help="As root, have the sandboxes act as this user.")
@click.pass_context
def up(context: click.Context, detach: bool, audit: bool, events: str | None, host_user: str | None) -> None:
    """Start the workloads in order, and wait until they are healthy.

    Without -d, stay and print their output until interrupted. If one fails to start, all are stopped again.
    """
    from liteshield.cli.compose_up import bring_up

    raise Exit(bring_up(_target(context), detach, audit, events, host_user))


@app.command()
@click.pass_context
def down(context: click.Context) -> None:
    """Stop the workloads, each before those that it depends on."""
    from liteshield.cli.compose_text import follow_change
    from liteshield.manager.client import ManagerLostError

    target = _target(context)
    if connection := target.state.ask("down"):
        with contextlib.suppress(ManagerLostError):  # The workloads have ended with it.
            follow_change(connection)
            return
    if target.state.check():
        _clear_abandoned(target.state)
    target.say_not_up()


def _clear_abandoned(state: "State") -> None:
    """Removes what a supervisor that was killed has left, unless another has the directory by now."""
    from liteshield.system import folders

    if (lock := state.lock()) is None:
        return
    with folders.closing(lock):
        state.remove_sockets()
        if state.scratch.exists():
            from liteshield.compose.scratch import clear_scratch

            clear_scratch(state)


@app.command()
@format_option
@click.option("--check", is_flag=True, help="Exit with 1 unless all are healthy or finished.")
@click.pass_context
def ps(context: click.Context, output_format: Format, check: bool) -> None:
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
        target.say_not_up()
    raise Exit(1 if check and not (rows and all(row["ready"] for row in rows)) else 0)


@app.command()
@_names_argument
@click.option("--follow", "-f", is_flag=True, help="Go on until the composition is down.")
@click.option("--tail", metavar="N", type=click.IntRange(min=0), help="Only each workload's last N lines.")
@click.option("--since", metavar="T", help="Only lines of the last T, as in 10m, or from an ISO 8601 time on.")
@click.option("--timestamps", "-t", is_flag=True, help="Show when each line came.")
@click.pass_context
def logs(
    context: click.Context, names: tuple[str, ...], follow: bool, tail: int | None, since: str | None, timestamps: bool
) -> None:
    """Print the workloads' output. It outlasts `down` and the next `up`."""
    from liteshield.cli.compose_logs import parse_since, print_logs

    print_logs(_target(context), names, follow, tail, timestamps, 0 if since is None else parse_since(since))


@app.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("name", metavar="NAME", help="A running workload.")
@click.argument("command", metavar="CMD...", nargs=-1, required=True, help="The program and its arguments.")
@exec_options
@click.option("--separate", is_flag=True, help="Run it in a sandbox of its own, under the default syscalls.")
@click.pass_context
def execute(context: click.Context, /, command: tuple[str, ...], **flags: Any) -> None:
    """Run a command inside a workload's sandbox.

    Exits with the command's code, 124 after --timeout, or 125 if LiteShield fails.
    """
    from liteshield.cli import execution

    raise Exit(execution.execute(_target(context).ask, command, **flags))


@app.command(context_settings={"allow_interspersed_args": False})
@click.argument("name", metavar="NAME", help="A workload.")
@click.argument(
    "command", metavar="[CMD]...", nargs=-1, help="The program and its arguments; the workload's by default."
)
@command_options
@click.pass_context
def run(context: click.Context, /, command: tuple[str, ...], **flags: Any) -> None:
    """Run one command in a new sandbox under a workload's policy, with no published port.

    Exits with the command's code, 124 after --timeout, or 125 if LiteShield fails.
    """
    from liteshield.cli import execution

    raise Exit(execution.execute(_target(context).ask, command, request="run", **flags))


@app.command()
@click.pass_context
def metrics(context: click.Context) -> None:
    """Print each workload's health, CPU time, memory, connections and denials, in Prometheus's text format."""
    from liteshield.errors import LiteShieldError

    if not (answer := _target(context).ask("metrics").result()):
        raise LiteShieldError("the supervisor has ended", "start it again with `compose up`")
    deliver(answer["text"], None)


@app.command()
@click.argument("names", metavar="NAME...", nargs=-1, required=True, help="Workloads.")
@click.option("--signal", "-s", metavar="SIG", default="KILL", help="The signal.")
@click.pass_context
def kill(context: click.Context, names: tuple[str, ...], signal: str) -> None:
    """Send workloads a signal. Their `restart` stays in force."""
    from liteshield.policy.values import parse_signal

    try:
        number = parse_signal(signal)
    except ValueError as error:
        raise click.BadParameter("; ".join(error.args), param_hint="--signal") from None
    _target(context).ask("kill", names=names, signal=number).result()


@app.command()
@_names_argument
@click.pass_context
def stop(context: click.Context, names: tuple[str, ...]) -> None:
    """Stop workloads until `start`. The composition stays up."""
    from liteshield.cli.compose_text import follow_change

    follow_change(_target(context).ask("stop", names=names))


@app.command()
@_names_argument
@click.pass_context
def start(context: click.Context, names: tuple[str, ...]) -> None:
    """Start workloads that are not running, with those that they depend on, and wait until they are healthy."""
    from liteshield.cli.compose_text import follow_change

    follow_change(_target(context).ask("start", names=names))


@app.command()
@_names_argument
@click.pass_context
def restart(context: click.Context, names: tuple[str, ...]) -> None:
    """Stop workloads and start them again as they were defined, and wait until they are healthy."""
    from liteshield.cli.compose_text import follow_change

    follow_change(_target(context).ask("restart", names=names))


@app.command()
@click.option("--skip-jobs", is_flag=True, help="Count every job as done, as when going back to an older file.")
@click.pass_context
def reload(context: click.Context, skip_jobs: bool) -> None:
    """Apply the file to the running composition, touching only what changed.

    Everything is validated first. If a workload then fails, the previous definitions are put back.
    """
    from liteshield.cli.compose_text import follow_change
    from liteshield.compose.definition import define

    target = _target(context)
    # Here too, so that errors name files as the caller did.
    define(target.composition)
    if not follow_change(target.ask("reload", file=target.absolute_file, skips_jobs=skip_jobs)):
        print("nothing has changed", file=sys.stderr)


@app.command()
@click.option(
    "--format", "output_format", type=EnumChoice(Document), default=Document.YAML.value, help="The output's format."
)
@click.pass_context
def config(context: click.Context, output_format: Document) -> None:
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
@output_option
@click.option("--user", metavar="NAME", help="Run all of it as this user.")
@click.option("--host-user", metavar="NAME", help="Stay root, and pass this to `up`.")
@audit_option
@events_option
@click.option("--installed-at", metavar="FILE", help="Where the composition will be.")
@click.option("--executable", metavar="PATH", help="The liteshield to run; this one by default.")
@click.option("--user-manager", is_flag=True, help="For `systemctl --user`.")
@click.pass_context
def unit(
    context: click.Context,
    output: str | None,
    user: str | None,
    host_user: str | None,
    audit: bool,
    events: str | None,
    installed_at: str | None,
    executable: str | None,
    user_manager: bool,
) -> None:
    """Print a systemd unit that keeps the composition up. Install it as liteshield-NAME.service."""
    from liteshield.cli.compose_target import absolute
    from liteshield.compose.definition import define
    from liteshield.compose.unit import Unit, remarks_on, render_unit
    from liteshield.compose.unit_needs import find_needs, written_sources
    from liteshield.writable import policy_files

    if [user is not None, host_user is not None, user_manager].count(True) > 1:
        raise click.BadParameter("give only one", param_hint="--user, --host-user and --user-manager")
    target = _target(context)
    file = output_file(output, [target.file])
    plans = [definition.plan for definition in define(target.composition).values()]
    is_for_this_host = installed_at is None
    installed_at, executable = absolute(installed_at or target.file), absolute(executable or sys.argv[0])
    own_paths = [installed_at, executable, events, target.state_directory, *policy_files(target.composition.facts)]
    described = Unit(
        name=target.composition.name,
        file=installed_at,
        executable=executable,
        needs=find_needs(plans, filter(None, own_paths), target.composition.metrics),
        user=user,
        host_user=host_user,
        audit=audit,
        events=absolute(events) if events else None,
        state_directory=absolute(target.state_directory) if target.state_directory else None,
        user_manager=user_manager,
    )
    deliver(render_unit(described), file)
    for remark in remarks_on(described, is_for_this_host, written_sources(plans)):
        note(f"note: {remark}")
