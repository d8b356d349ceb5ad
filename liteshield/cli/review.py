"""The `profile merge` and `profile diff` commands."""

import os
import sys
from enum import StrEnum
from typing import TYPE_CHECKING

import click
from click.exceptions import Exit

from liteshield.cli.options import EnumChoice, Format, format_option
from liteshield.cli.output import (
    deliver,
    deliver_draft,
    escape_what_the_locale_lacks,
    is_one_of,
    note,
    output_file,
    print_json,
)

if TYPE_CHECKING:
    from liteshield.review.compare import Change

_SIGNS = {"widen": "+", "narrow": "-", "change": "~"}


class FailOn(StrEnum):
    CHANGE = "change"
    WIDEN = "widen"


@click.command()
@click.argument("policies", metavar="POLICY...", nargs=-1, required=True, help="Policy files or presets.")
@click.option("--output", "-o", metavar="FILE", required=True, help="The result; it may be an input.")
@click.option("--events", metavar="FILE", multiple=True, help="Grant what `run --events` reported.")
def merge(policies: tuple[str, ...], output: str, events: tuple[str, ...]) -> None:
    """Unite policies, and what an audit reported.

    Says on standard error what it left out, and why.
    """
    import functools

    from liteshield.policy.writer import render_policy
    from liteshield.profile.events import read_events
    from liteshield.profile.grants import grant
    from liteshield.profile.merge import unite

    file = output_file(output, events)
    # On standard output, relative sources start from the current folder.
    united = unite(policies, file or "", functools.partial(grant, read_events(events)))
    write = deliver if file and is_one_of(file, policies) else deliver_draft
    write(render_policy(united.policy, united.header), file)
    for text in united.notes:
        note(f"note: {text}")


@click.command()
@click.argument("old", metavar="OLD", help="A policy file, a preset or a composition.")
@click.argument("new", metavar="NEW", help="A policy file, a preset or a composition.")
@click.option("--fail-on", type=EnumChoice(FailOn), help="When to exit with 1.")
@click.option("--old-root", metavar="DIR", help="An earlier copy of the current folder, which holds OLD.")
@format_option
def diff(old: str, new: str, fail_on: FailOn | None, old_root: str | None, output_format: Format) -> None:
    """Compare what two policies or compositions permit, not their text."""
    from liteshield.errors import LiteShieldError, printable
    from liteshield.policy.layer import as_copy_of_current_folder
    from liteshield.system import host_facts
    from liteshield.system.paths import within

    if old_root and within(os.path.realpath(new), os.path.realpath(old_root)):
        raise LiteShieldError(f"--old-root holds {new} too", "name a folder that holds only the old files")
    with host_facts.remembering_links(), as_copy_of_current_folder(old_root):
        subject, changes = _compare(old, new)
    widens = any(change.effect == "widen" for _, change in changes)
    if output_format is Format.JSON:
        listed = [
            change._asdict() | {"origin": change.origin and str(change.origin)} | ({"workload": name} if name else {})
            for name, change in changes
        ]
        print_json({"changed": bool(changes), "widens": widens, "changes": listed})
    elif not changes:
        print(f"the {subject} mean the same", file=sys.stderr)
    else:
        escape_what_the_locale_lacks()
        for name, (effect, key, what, origin) in changes:
            label = f"{name}: {key}" if name and key != "workloads" else key
            print(printable(f"{_SIGNS[effect]} {effect + 's':7} {label}: {what}" + (f" ({origin})" if origin else "")))
    raise Exit(1 if (fail_on is FailOn.CHANGE and changes) or (fail_on is FailOn.WIDEN and widens) else 0)


def _compare(old: str, new: str) -> tuple[str, list[tuple[str, "Change"]]]:
    """What the two are, and each change with its workload, which for a policy is empty."""
    from liteshield import LiteShieldError, compile_policy, load_policy
    from liteshield.compose.comparison import compare_compositions, compare_metrics
    from liteshield.compose.definition import define
    from liteshield.policy.composition import is_composition, load_composition
    from liteshield.review.compare import compare

    compositions = [path for path in (old, new) if is_composition(path)]
    if len(compositions) == 2:
        before, after = map(load_composition, compositions)
        shared = [("", change) for change in compare_metrics(before.metrics, after.metrics)]
        return "compositions", shared + compare_compositions(define(before), define(after))
    plans = [compile_policy(load_policy(path)) for path in (old, new) if path not in compositions]
    if compositions:
        hint = "compare two policies, or two compositions"
        raise LiteShieldError(f"{compositions[0]} is a composition, and the other is a policy", hint)
    return "policies", [("", change) for change in compare(*plans)]
