"""The commands and their options. Each imports what it needs when it runs, to keep `run` quick to start."""

from typing import Annotated

import typer

from liteshield.cli import changes, compose, host_profile, profile, volume
from liteshield.cli import review as review
from liteshield.cli.lint import lint
from liteshield.cli.options import AuditOption, EventsOption, Format, FormatOption, PolicyArgument
from liteshield.cli.output import print_json
from liteshield.cli.switch import switch

app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]})
app.add_typer(profile.app)
app.add_typer(compose.app)
app.add_typer(changes.app)
app.add_typer(volume.app)
app.add_typer(host_profile.app)


_Policies = Annotated[
    list[str] | None, typer.Option("--policy", "-p", metavar="POLICY", help="A policy file or preset. Later ones win.")
]
_Report = Annotated[
    str | None, typer.Option("--report", metavar="FILE", help="Write how the workload ended and what it used, as JSON.")
]
_HostUser = Annotated[
    str | None, typer.Option("--host-user", metavar="NAME", help="When started by root, act on the host as NAME.")
]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"liteshield {version('liteshield')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run Linux programs from a YAML policy, behind a thin host interface."""


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    context: typer.Context,
    command: Annotated[list[str] | None, typer.Argument(metavar="CMD", help="Replaces the policy's command.")] = None,
    policies: _Policies = None,
    engine: Annotated[str | None, typer.Option("--engine", metavar="ENGINE", help="userspace, host or kvm.")] = None,
    volumes: Annotated[
        list[str] | None,
        typer.Option(
            "--volume", "-v", metavar="SRC:DST[:ro|rw|overlay]", help="Mount a host path, read-only by default."
        ),
    ] = None,
    hidden: Annotated[
        list[str] | None,
        typer.Option("--hide", metavar="PATTERN", help="Hide what matches in the mounts, as in .gitignore."),
    ] = None,
    variables: Annotated[
        list[str] | None, typer.Option("--env", "-e", metavar="K[=V]", help="Set a variable, or pass the caller's in.")
    ] = None,
    workdir: Annotated[str | None, typer.Option("--workdir", "-w", metavar="DIR", help="Where CMD starts.")] = None,
    ports: Annotated[
        list[str] | None,
        typer.Option("--publish", metavar="[IP:]HOST_PORT:PORT", help="Publish a port. Add /udp for UDP."),
    ] = None,
    destinations: Annotated[
        list[str] | None, typer.Option("--allow", metavar="HOST:PORT", help="Allow an address, CIDR or name.")
    ] = None,
    ceilings: Annotated[
        list[str] | None,
        typer.Option("--ceiling", metavar="POLICY", help="Refuse to start with more than POLICY permits."),
    ] = None,
    audit: AuditOption = False,
    events: EventsOption = None,
    timeout: Annotated[
        str | None,
        typer.Option("--timeout", metavar="T", help="End the workload after T, as in 30s, and exit with 124."),
    ] = None,
    report: _Report = None,
    host_user: _HostUser = None,
    changes_folder: Annotated[
        str | None, typer.Option("--changes", metavar="DIR", help="Keep what is written to overlays, for `changes`.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue from what --changes DIR holds.")] = False,
    trace: Annotated[bool, typer.Option("--trace", help="Print each syscall to standard error.")] = False,
    gdb: Annotated[
        str | None, typer.Option("--gdb", metavar="SOCKET", help="Wait for GDB on a Unix socket (engine: kvm).")
    ] = None,
) -> None:
    """Run one workload in a sandbox.

    Without -p the policy is the base preset. Exits with the workload's code, or 125 if LiteShield fails.
    """
    from functools import partial

    from liteshield import writable
    from liteshield.cli import flags
    from liteshield.compiler.launching import with_trace
    from liteshield.compiler.planner import compile_audit, compile_policy
    from liteshield.errors import LiteShieldError
    from liteshield.images.hiding import with_image_cache_safe
    from liteshield.launch import launch, reporting_failure, with_options
    from liteshield.launcher_exec import caller_environment
    from liteshield.policy.loader import load_layers
    from liteshield.policy.merging import merge
    from liteshield.system import host_facts

    with reporting_failure(report) as writers, host_facts.Collector() as facts:
        if resume and changes_folder is None:
            raise LiteShieldError("--resume needs --changes", "name the earlier run's folder, as in --changes ../out")
        environment = caller_environment()
        stated = load_layers(policies or ["base"])
        layers = [
            *stated,
            *flags.scalar("--engine", "engine", engine),
            *flags.scalar("-w", "workdir", workdir),
            *map(flags.volume, volumes or ()),
            *(flags.variable(text, environment) for text in variables or ()),
            *flags.network(ports or (), destinations or (), stated),
            *flags.timeout(timeout),
            *flags.scalar("--events", "watch_files", None if events is None else "true"),
            *flags.command(command),
        ]
        policy = flags.hiding(hidden or (), merge(layers))
        plan = compile_audit(policy) if audit else compile_policy(policy)
        writers.update(writable.writers_of(plan))
        for ceiling in ceilings or ():
            from liteshield.review.compare.ceiling import enforce_ceiling

            enforce_ceiling(plan, compile_policy(merge(load_layers([ceiling]))))
        # The launcher sees to the paths that it opens itself.
        opened = [(mount.data, mount.origin) for mount in plan.mounts if mount.type == "image"]
        options = [(path, None) for path in (changes_folder, gdb) if path]
        writable.refuse_planted_links([*opened, *options, *writable.resolved_by_loader(facts)], writers)
        plan = writable.with_policy_safe(plan, writable.policy_files(facts))
        plan = plan if plan.images else with_image_cache_safe(plan)
        # The context's object is the cache's entry that missed, if there is one.
        keep = partial(context.obj.keep, tuple(facts), policy) if context.obj else None
        plan = with_options(plan, report, host_user)
        plan = with_trace(plan) if trace else plan
        # These have work to do at every start, so their plans are not kept.
        if plan.images:
            from liteshield.cli.unpacking import showing_progress
            from liteshield.images.mounting import with_cached_images

            with showing_progress() as progress:
                plan, keep = with_cached_images(plan, plan.host_user, progress), None
        if changes_folder is not None:
            from liteshield.changes.keeping import keep_changes

            plan, keep = keep_changes(plan, changes_folder, resume), None
        if gdb is not None:
            from liteshield.cli.debugging import wait_for_debugger

            plan, keep = wait_for_debugger(plan, gdb), None
        launch(plan, environment, events, keep)


@app.command("compile")
def compile_bundle(
    policy: PolicyArgument,
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="The bundle's folder.")],
    report: _Report = None,
    host_user: _HostUser = None,
) -> None:
    """Write a bundle that starts without Python.

    Prints the bundle's digest. Start it with DIR/run [CMD...]. --report and --host-user apply to each start.
    """
    from liteshield import compile_policy, load_policy, writable, write_bundle
    from liteshield.cli.unpacking import showing_progress
    from liteshield.launch import with_options
    from liteshield.system import host_facts

    if not output:
        raise typer.BadParameter("it is empty", param_hint="-o")
    with host_facts.Collector() as facts:
        plan = with_options(compile_policy(load_policy(policy)), report, host_user, to_launch=False)
    # Whatever the bundle takes a copy of. Its launcher sees to the rest, where it runs.
    copied = [(mount.data, mount.origin) for mount in plan.mounts if mount.type == "image"]
    copied += [(plugin.program, plugin.origin) for plugin in plan.plugins]
    writable.refuse_planted_links([*copied, *writable.resolved_by_loader(facts)], writable.writers_of(plan))
    with showing_progress() as progress:
        digest = write_bundle(plan, output, progress)
    print(digest)


@app.command()
def explain(
    policy: Annotated[str, typer.Argument(metavar="POLICY", help="A policy file, a preset or a composition.")],
    output_format: FormatOption = Format.TEXT,
) -> None:
    """Show what a policy or a composition lets its workloads reach."""
    import liteshield
    from liteshield.policy.composition import is_composition

    if is_composition(policy):
        _explain_composition(policy, output_format)
        return
    plan = liteshield.compile_policy(liteshield.load_policy(policy))
    if output_format is Format.JSON:
        print_json(liteshield.explain(plan))
    else:
        from liteshield.cli.explain_text import print_plan

        print_plan(policy, plan)


def _explain_composition(path: str, output_format: Format) -> None:
    from liteshield.cli.explain_text import print_composition
    from liteshield.compose.definition import define
    from liteshield.compose.explanation import explain_composition
    from liteshield.policy.composition import load_composition

    composition = load_composition(path)
    if output_format is Format.JSON:
        print_json(explain_composition(composition.name, define(composition)))
    else:
        print_composition(define(composition))


app.command()(lint)
app.command()(switch)


@app.command()
def doctor(policies: _Policies = None, output_format: FormatOption = Format.TEXT) -> None:
    """Check this host, and say how to fix it.

    With -p, also check the policy's mount sources, ports, secrets and limits.
    """
    from liteshield import compile_policy, load_policy
    from liteshield.doctor.host import check_host
    from liteshield.doctor.workload import check_workload

    workload = check_workload(compile_policy(load_policy(*policies))) if policies else []
    checks = check_host() + workload
    ready = all(check.status != "failed" for check in checks)
    if output_format is Format.JSON:
        print_json({"ok": ready, "checks": [check._asdict() for check in checks]})
    else:
        from liteshield.cli.doctor_text import print_checks

        print_checks(checks)
    raise typer.Exit(0 if ready else 1)


@app.command("include-dir")
def include_dir() -> None:
    """Print the folder of the C headers that plugins are built with."""
    from liteshield import resources

    print(resources.data("include"))


@app.command()
def schema(
    composition: Annotated[bool, typer.Option("--composition", help="Print a composition's instead.")] = False,
) -> None:
    """Print the policy's JSON Schema, for editors."""
    from liteshield.policy.schema import composition_schema, policy_schema

    print_json(composition_schema() if composition else policy_schema())
