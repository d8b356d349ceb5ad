"""The commands and their options. Each imports what it needs when it runs, so that none pays for another."""

import click
from click.exceptions import Exit

from liteshield.cli import changes, compose, host_profile, profile, volume
from liteshield.cli.lint import lint
from liteshield.cli.options import Format, Group, audit_option, events_option, format_option, policy_argument
from liteshield.cli.output import print_json
from liteshield.cli.switch import switch

_policies_option = click.option(
    "--policy", "-p", "policies", metavar="POLICY", multiple=True, help="A policy file or preset. Later ones win."
)
_report_option = click.option(
    "--report", metavar="FILE", help="Write how the workload ended and what it used, as JSON."
)
_host_user_option = click.option("--host-user", metavar="NAME", help="When started by root, act on the host as NAME.")


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="liteshield", message="liteshield %(version)s", help="Print the version.")
def app() -> None:
    """Run Linux programs from a YAML policy, behind a thin host interface."""


@app.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="[CMD]...", nargs=-1, help="Replaces the policy's command.")
@_policies_option
@click.option("--engine", metavar="ENGINE", help="userspace, host or kvm.")
@click.option(
    "--volume",
    "-v",
    "volumes",
    metavar="SRC:DST[:ro|rw|overlay]",
    multiple=True,
    help="Mount a host path, read-only by default.",
)
@click.option(
    "--hide", "hidden", metavar="PATTERN", multiple=True, help="Hide what matches in the mounts, as in .gitignore."
)
@click.option(
    "--env", "-e", "variables", metavar="K[=V]", multiple=True, help="Set a variable, or pass the caller's in."
)
@click.option("--workdir", "-w", metavar="DIR", help="Where CMD starts.")
@click.option(
    "--publish", "ports", metavar="[IP:]HOST_PORT:PORT", multiple=True, help="Publish a port. Add /udp for UDP."
)
@click.option("--allow", "destinations", metavar="HOST:PORT", multiple=True, help="Allow an address, CIDR or name.")
@click.option(
    "--ceiling", "ceilings", metavar="POLICY", multiple=True, help="Refuse to start with more than POLICY permits."
)
@audit_option
@events_option
@click.option("--timeout", metavar="T", help="End the workload after T, as in 30s, and exit with 124.")
@_report_option
@_host_user_option
@click.option("--changes", "changes_folder", metavar="DIR", help="Keep what is written to overlays, for `changes`.")
@click.option("--resume", is_flag=True, help="Continue from what --changes DIR holds.")
@click.option("--trace", is_flag=True, help="Print each syscall to standard error.")
@click.option("--gdb", metavar="SOCKET", help="Wait for GDB on a Unix socket (engine: kvm).")
@click.pass_context
def run(
    context: click.Context,
    command: tuple[str, ...],
    policies: tuple[str, ...],
    engine: str | None,
    volumes: tuple[str, ...],
    hidden: tuple[str, ...],
    variables: tuple[str, ...],
    workdir: str | None,
    ports: tuple[str, ...],
    destinations: tuple[str, ...],
    ceilings: tuple[str, ...],
    audit: bool,
    events: str | None,
    timeout: str | None,
    report: str | None,
    host_user: str | None,
    changes_folder: str | None,
    resume: bool,
    trace: bool,
    gdb: str | None,
) -> None:
    """Run one workload in a sandbox.

    Without -p the policy is the base preset. Exits with the workload's code, or 125 if LiteShield fails.
    """
    from liteshield import writable
    from liteshield.cache.entry import Miss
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
            *map(flags.volume, volumes),
            *(flags.variable(text, environment) for text in variables),
            *flags.network(ports, destinations, stated),
            *flags.timeout(timeout),
            *flags.scalar("--events", "watch_files", None if events is None else "true"),
            *flags.command(command),
        ]
        policy = flags.hiding(hidden, merge(layers))
        plan = compile_audit(policy) if audit else compile_policy(policy)
        writers.update(writable.writers_of(plan))
        for ceiling in ceilings:
            from liteshield.review.compare.ceiling import enforce_ceiling

            enforce_ceiling(plan, compile_policy(merge(load_layers([ceiling]))))
        # The launcher sees to the paths that it opens itself.
        opened = [(mount.data, mount.origin) for mount in plan.mounts if mount.type == "image"]
        options = [(path, None) for path in (changes_folder, gdb) if path]
        writable.refuse_planted_links([*opened, *options, *writable.resolved_by_loader(facts)], writers)
        plan = writable.with_policy_safe(plan, writable.policy_files(facts))
        plan = plan if plan.images else with_image_cache_safe(plan)
        keep = None
        if start := context.obj:
            keep = Miss(start.command, start.arguments[1:], environment, start.time_ns, tuple(facts), policy).keep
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
@policy_argument
@click.option("--output", "-o", metavar="DIR", required=True, help="The bundle's folder.")
@_report_option
@_host_user_option
def compile_bundle(policy: str, output: str, report: str | None, host_user: str | None) -> None:
    """Write a bundle that starts without Python.

    Prints the bundle's digest. Start it with DIR/run [CMD...]. --report and --host-user apply to each start.
    """
    from liteshield import compile_policy, load_policy, writable, write_bundle
    from liteshield.cli.unpacking import showing_progress
    from liteshield.launch import with_options
    from liteshield.system import host_facts

    if not output:
        raise click.BadParameter("it is empty", param_hint="-o")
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
@click.argument("policy", metavar="POLICY", help="A policy file, a preset or a composition.")
@format_option
def explain(policy: str, output_format: Format) -> None:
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


app.add_command(lint)
app.add_command(switch)


@app.command()
@_policies_option
@format_option
def doctor(policies: tuple[str, ...], output_format: Format) -> None:
    """Check this host, and say how to fix it.

    With -p, also check the policy's mount sources, ports, secrets and limits.
    """
    from liteshield import compile_policy, load_policy
    from liteshield.doctor.host import check_host, layers_in_force
    from liteshield.doctor.workload import check_workload

    workload = check_workload(compile_policy(load_policy(*policies))) if policies else []
    checks = check_host() + workload
    ready = all(check.status != "failed" for check in checks)
    if output_format is Format.JSON:
        print_json({"ok": ready, "confinement": layers_in_force(), "checks": [check._asdict() for check in checks]})
    else:
        from liteshield.cli.doctor_text import print_checks

        print_checks(checks)
    raise Exit(0 if ready else 1)


@app.command("include-dir")
def include_dir() -> None:
    """Print the folder of the C headers that plugins are built with."""
    from liteshield import resources

    print(resources.data("include"))


@app.command()
@click.option("--composition", is_flag=True, help="Print a composition's instead.")
def schema(composition: bool) -> None:
    """Print the policy's JSON Schema, for editors."""
    from liteshield.policy.schema import composition_schema, policy_schema

    print_json(composition_schema() if composition else policy_schema())


@app.command()
@click.argument("shell", metavar="SHELL", type=click.Choice(["bash", "zsh", "fish"]), help="bash, zsh or fish.")
def completion(shell: str) -> None:
    """Print the script that makes a shell complete these commands."""
    from liteshield.cli.completion import answer

    raise Exit(answer(f"{shell}_source"))


for group in (profile.app, compose.app, changes.app, volume.app, host_profile.app):
    app.add_command(group)
