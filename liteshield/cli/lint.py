"""The `lint` command."""

import sys
from enum import StrEnum

import click
from click.exceptions import Exit

from liteshield.cli.options import EnumChoice
from liteshield.cli.output import counted, escape_what_the_locale_lacks


class Report(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"


@click.command()
@click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, help="Policies, compositions, or folders to search."
)
@click.option("--format", "report", type=EnumChoice(Report), default=Report.TEXT.value, help="The output's format.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--config", "configs", metavar="FILE", multiple=True, help="Set severities and forbid suppressions.")
@click.option("--ceiling", "ceilings", metavar="POLICY", multiple=True, help="Fail whatever permits more than POLICY.")
def lint(
    paths: tuple[str, ...], report: Report, strict: bool, configs: tuple[str, ...], ceilings: tuple[str, ...]
) -> None:
    """Find what is dangerous in policies, and what will break their programs.

    Exits with 1 for errors, and for warnings under --strict.
    """
    import datetime

    from liteshield import compile_policy, load_policy
    from liteshield.lint.config import Config, load_config
    from liteshield.lint.discovery import find_policies
    from liteshield.lint.linter import lint_policy
    from liteshield.lint.reports import REPORTS
    from liteshield.system import host_facts

    if len(configs) > 1:
        raise click.BadParameter("give it once", param_hint="--config")
    settings = load_config(configs[0]) if configs else Config()
    limits = [compile_policy(load_policy(ceiling)) for ceiling in ceilings]
    today = datetime.datetime.now(datetime.UTC).date()
    policies = find_policies(paths)
    # A broken file is met again by each policy that extends it.
    with host_facts.remembering_links():
        findings = list(dict.fromkeys(each for path in policies for each in lint_policy(path, settings, limits, today)))
    escape_what_the_locale_lacks()
    print(REPORTS[report](findings), end="", flush=True)
    errors = sum(finding.severity == "error" for finding in findings)
    if report is Report.TEXT:
        counts = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"
        print(
            f"{counted(len(policies), 'policy', 'policies')}: {counts if findings else 'no findings'}", file=sys.stderr
        )
    raise Exit(1 if errors or (strict and findings) else 0)
