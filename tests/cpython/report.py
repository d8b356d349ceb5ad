"""The text that a run ends with."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tests.cpython.comparison import KNOWN_FAILURES, Failure, Tally, outdated, overall


def report_lines(tallies: Mapping[str, Tally], reasons: Mapping[str, str]) -> Iterator[str]:
    everything = overall(list(tallies.values()))
    by_reason: defaultdict[str | None, list[Failure]] = defaultdict(list)
    for failure in everything.failures:
        by_reason[failure.reason].append(failure)
    unlisted = by_reason.pop(None, [])

    for reason, failures in by_reason.items():
        yield from _section(f"Known: {reason}", [failure.case for failure in failures])
    yield from _section(f"Not in {KNOWN_FAILURES.name}:", [_describe(failure) for failure in unlisted])
    yield from _section("Hangs and crashes:", everything.incidents)
    yield from _section(f"In {KNOWN_FAILURES.name}, but passed:", outdated(everything, reasons))
    yield from _section("Not compared, since it fails natively:", everything.broken_fixtures)
    empty = sorted(name for name, tally in tallies.items() if not tally.total)
    yield from _section("No case passes natively in:", textwrap.wrap(" ".join(empty), 100))
    yield from _table({name: tally for name, tally in tallies.items() if tally.total})


def _table(tallies: Mapping[str, Tally]) -> Iterator[str]:
    """A module has a row of its own only if something failed in it."""
    rows = {name: tally for name, tally in sorted(tallies.items()) if tally.failures}
    if flawless := [tally for tally in tallies.values() if not tally.failures]:
        rows[f"modules with no failure: {len(flawless)}"] = overall(flawless)
    rows["all"] = overall(list(tallies.values()))

    yield f"{'module':<36}{'native':>8}{'sandbox':>9}{'share':>9}"
    for name, tally in rows.items():
        # Rounded down, so that a miss never looks like the target.
        share = f"{len(tally.passes) * 10000 // tally.total / 100:.2f}%" if tally.total else "-"
        yield f"{name:<36}{tally.total:>8}{len(tally.passes):>9}{share:>9}"


def _section(heading: str, lines: list[str]) -> list[str]:
    return [heading, *(f"  {line}" for line in lines), ""] if lines else []


def _describe(failure: Failure) -> str:
    lines = failure.outcome.detail.strip().splitlines() or [""]
    # A traceback's frames are indented. The first line after them names the exception.
    cause = next((line for line in lines[1:] if not line.startswith(" ")), lines[0])
    return f"{failure.case} {failure.outcome.status}: {ascii(cause)[1:-1][:160]}"
