"""The commands and their options. Each imports what it needs when it runs, so that none pays for another."""

import os
from typing import TYPE_CHECKING, Any

import click
from click.exceptions import Exit

from liteshield.cli import changes, compose, compose_import, host_profile, image, named, profile, volume
from liteshield.cli.lint import lint
from liteshield.cli.options import (
    Format,
    Group,
    format_option,
    host_user_option,
    policies_option,
    policy_argument,
    report_option,
)
from liteshield.cli.output import print_json
from liteshield.cli.run import run
from liteshield.cli.switch import switch

if TYPE_CHECKING:
    from liteshield.doctor.check import Check


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="liteshield", message="liteshield %(version)s", help="Print the version.")
def app() -> None:
    """Run Linux programs from a YAML policy, behind a thin host interface."""


for command in (run, *named.COMMANDS):
    app.add_command(command)


@app.command("compile")
@policy_argument
@click.option("--output", "-o", metavar="DIR", required=True, help="The bundle's folder.")
@report_option
@host_user_option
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
        metrics = composition.metrics and str(composition.metrics.endpoint)
        print_json(explain_composition(composition.name, define(composition)) | {"metrics": metrics})
    else:
        print_composition(define(composition), composition.metrics)


app.add_command(lint)
app.add_command(switch)


@app.command()
@policies_option
@format_option
def doctor(policies: tuple[str, ...], output_format: Format) -> None:
    """Check this host, and say how to fix it.

    With -p, also check the mount sources, programs, ports, secrets and limits of a policy or a composition.
    """
    from liteshield.doctor.host import check_host, layers_in_force

    workload = _check_policies(policies) if policies else []
    checks = check_host() + workload
    ready = all(check.status != "failed" for check in checks)
    if output_format is Format.JSON:
        print_json({"ok": ready, "confinement": layers_in_force(), "checks": [check._asdict() for check in checks]})
    else:
        from liteshield.cli.doctor_text import print_checks

        print_checks(checks)
    raise Exit(0 if ready else 1)


def _check_policies(policies: tuple[str, ...]) -> "list[Check]":
    from liteshield import compile_policy, load_policy
    from liteshield.compose.definition import define
    from liteshield.doctor.workload import check_port, check_workload
    from liteshield.policy.composition import is_composition, load_composition
    from liteshield.policy.values import PublishedPort

    if len(policies) > 1 or not is_composition(policies[0]):
        return check_workload(compile_policy(load_policy(*policies)))
    composition = load_composition(policies[0])
    running = _status_of(policies[0])
    held = [port for row in running.get("workloads", ()) for port in row["ports"]]
    checks = []
    for name, each in define(composition).items():
        health_check = each.keys.healthcheck.command if each.keys.healthcheck else None
        checks += [(name, check) for check in check_workload(each.plan, held, health_check or ())]
    if composition.metrics and composition.metrics.endpoint.port != running.get("metrics_port"):
        address, port = composition.metrics.endpoint
        checks.append(("metrics", check_port(PublishedPort(address, port, port))))
    return [check._replace(name=f"{name}: {check.name}") for name, check in checks]


def _status_of(composition: str) -> dict[str, Any]:
    """Empty unless it is up."""
    from liteshield.cli.compose_target import Target
    from liteshield.errors import LiteShieldError

    try:
        connection = Target(composition, None, os.environ.get("LITESHIELD_STATE_DIR")).state.ask("ps")
        return (connection.result() if connection else None) or {}
    except LiteShieldError:
        return {}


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


compose.app.add_command(compose_import.import_composition)
for group in (profile.app, compose.app, changes.app, image.app, volume.app, host_profile.app):
    app.add_command(group)
