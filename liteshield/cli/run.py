"""The `run` command. Each flag but --gdb, -d and --name is the field of `RunOptions` that its parameter names."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import click
from click.exceptions import Exit

from liteshield.cli.options import audit_option, events_option, host_user_option, policies_option, report_option
from liteshield.cli.output import note


def _repeated(*names: str, metavar: str, help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:  # noqa: A002
    return click.option(*names, metavar=metavar, multiple=True, help=help)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument(
    "command",
    metavar="[CMD]...",
    nargs=-1,
    help="Replaces the policy's command. With --image it follows the entry point.",
)
@policies_option
@click.option("--engine", metavar="ENGINE", help="What serves the syscalls: userspace, host or kvm.")
@click.option("--image", metavar="REF", help="Run in a container image: a path, or a name in a registry.")
@click.option("--entrypoint", metavar="PROGRAM", help="With --image, replaces its entry point; '' removes it.")
@_repeated(
    "--volume", "-v", "mounts", metavar="SRC:DST[:ro|rw|overlay]", help="Mount a host path, read-only by default."
)
@_repeated("--hide", metavar="PATTERN", help="Hide what matches in your host mounts and overlays, as in .gitignore.")
@_repeated("--env", "-e", metavar="K[=V]", help="Set a variable, or pass the caller's in.")
@_repeated("--env-file", "env_files", metavar="FILE", help="Set the variables in FILE, which has lines of K=V.")
@click.option("--workdir", "-w", metavar="DIR", help="Where CMD starts.")
@click.option("--user", metavar="USER", help="The name or UID[:GID] that CMD sees itself as.")
@click.option("--pass-fd", "pass_fds", metavar="N", type=int, multiple=True, help="Give CMD this open descriptor too.")
@_repeated("--publish", metavar="[IP:]HOST_PORT:PORT", help="Publish a port; 0 takes a free one. Add /udp for UDP.")
@_repeated("--allow", metavar="HOST:PORT", help="Allow connections to an address, a network or a name.")
@click.option("--memory", metavar="SIZE", help="Limit memory, as in 512M.")
@click.option("--cpus", metavar="N", help="Limit CPU time to that of N cores, as in 1.5.")
@click.option("--pids", metavar="N", help="Limit the processes and threads.")
@click.option("--timeout", metavar="T", help="End the workload after T, as in 30s, and exit with 124.")
@_repeated("--ceiling", "ceilings", metavar="POLICY", help="Refuse to start with more than POLICY permits.")
@audit_option
@events_option
@report_option
@host_user_option
@click.option("--changes", metavar="DIR", help="Keep what is written to overlays and images in DIR, for `changes`.")
@click.option("--resume", is_flag=True, help="Continue from what --changes DIR holds.")
@click.option("--quiet", "-q", is_flag=True, help="Print no denials, notes or progress; only errors and warnings.")
@click.option("--trace", is_flag=True, help="Print each syscall to standard error.")
@click.option("--gdb", metavar="SOCKET", help="Wait for GDB on a Unix socket (engine: kvm).")
@click.option("--detach", "-d", is_flag=True, help="Return once it is ready. Without CMD it waits for `exec`.")
@click.option("--name", metavar="NAME", help="With -d, the name for `exec`, `cp`, `logs` and `stop`.")
@click.pass_context
def run(context: click.Context, /, gdb: str | None, detach: bool, name: str | None, **flags: Any) -> None:
    """Run one workload in a sandbox.

    Without -p the policy is the base preset. Exits with the workload's code, or 125 if LiteShield fails.
    """
    from liteshield.cache.entry import Miss
    from liteshield.cli.docker_habits import check_run
    from liteshield.cli.unpacking import showing_progress
    from liteshield.launch import launch, reporting_failure
    from liteshield.launcher_exec import caller_environment
    from liteshield.running.options import RunOptions
    from liteshield.running.preparation import prepared
    from liteshield.writable import refuse_planted_links

    if detach or name is not None:
        _check_detached(detach, name, gdb, flags)
    options, environment = RunOptions(**flags), caller_environment()
    with reporting_failure(options.report) as writers, ExitStack() as held:
        check_run(options.policies, options.image, options.mounts)
        if options.command and not options.policies and options.image is None:
            _check_is_no_policy(str(options.command[0]))
        with showing_progress(options.quiet) as progress:
            plan, policy, free_ports, facts = held.enter_context(prepared(options, environment, progress, writers))
        for port in free_ports:
            note(f"port {port.port} is published on {port.host_endpoint}")
        if name is not None:
            from liteshield.cli.named_text import start_sandbox

            raise Exit(start_sandbox(name, plan, options.events, environment))
        keep = None
        if gdb is not None:
            from liteshield.cli.debugging import wait_for_debugger

            refuse_planted_links([(gdb, None)], writers)
            plan = wait_for_debugger(plan, gdb)
        elif (start := context.obj) and facts is not None:
            keep = Miss(start.command, start.arguments[1:], environment, start.time_ns, facts, policy).keep
        launch(plan, environment, options.events, keep)


def _check_is_no_policy(program: str) -> None:
    """`lint` and `explain` take a policy bare."""
    if program.endswith((".yaml", ".yml", ".json")) and os.path.isfile(program) and not os.access(program, os.X_OK):
        from liteshield.errors import LiteShieldError
        from liteshield.policy.composition import is_composition

        meant = f"compose -f {program} up" if is_composition(program) else f"run -p {program}"
        raise LiteShieldError(f"{program} is not a program", f"did you mean `liteshield {meant}`?")


def _check_detached(detach: bool, name: str | None, gdb: str | None, flags: dict[str, Any]) -> None:
    """Before anything is prepared. The manager leaves this folder, so its paths are made absolute."""
    from liteshield.named import registry

    if not detach or name is None:
        raise click.UsageError("-d and --name go together")
    if gdb is not None or flags["pass_fds"]:
        raise click.UsageError("--gdb and --pass-fd need a run in the foreground")
    registry.check_free(name)
    for key in ("events", "report"):
        flags[key] = flags[key] and os.path.join(os.getcwd(), flags[key])
