"""The `lint` command."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from liteshield.cli.output import counted, escape_what_the_locale_lacks


class Report(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"


def lint(
    paths: Annotated[list[str], typer.Argument(metavar="PATH", help="Policies, compositions, or folders to search.")],
    report: Annotated[Report, typer.Option("--format", help="The output's format.")] = Report.TEXT,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    configs: Annotated[
        list[str] | None, typer.Option("--config", metavar="FILE", help="Set severities and forbid suppressions.")
    ] = None,
    ceilings: Annotated[
        list[str] | None, typer.Option("--ceiling", metavar="POLICY", help="Fail whatever permits more than POLICY.")
    ] = None,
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

    if configs and len(configs) > 1:
        raise typer.BadParameter("give it once", param_hint="--config")
    settings = load_config(configs[0]) if configs else Config()
    limits = [compile_policy(load_policy(ceiling)) for ceiling in ceilings or ()]
    today = datetime.datetime.now(datetime.UTC).date()
    policies = find_policies(paths)
    # A broken file is met again by each policy that extends it.
    findings = list(dict.fromkeys(each for path in policies for each in lint_policy(path, settings, limits, today)))
    escape_what_the_locale_lacks()
    print(REPORTS[report](findings), end="", flush=True)
    errors = sum(finding.severity == "error" for finding in findings)
    if report is Report.TEXT:
        counts = f"{counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}"
        print(
            f"{counted(len(policies), 'policy', 'policies')}: {counts if findings else 'no findings'}", file=sys.stderr
        )
    raise typer.Exit(1 if errors or (strict and findings) else 0)
