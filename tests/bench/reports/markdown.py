"""The tables for docs/performance.md."""

from ..goals import judge
from . import Run
from .tables import group_table, headline_table, setup_lines


def as_markdown(run: Run) -> str:
    blocks = ["\n".join(f"- **{name}:** {text}" for name, text in setup_lines(run).items())]
    blocks.append(_table(headline_table(run), "---:"))
    blocks += [_table(group_table(run, group, described=True), "---:") for group in run.groups]
    goals = [[goal.text, goal.measured, goal.verdict] for goal in judge(run.results)]
    blocks.append(_table([["goal", "measured", "verdict"], *goals], "---"))
    return "\n\n".join(blocks) + "\n"


def _table(cells: list[list[str]], alignment: str) -> str:
    headings, *lines = (f"| {' | '.join(line)} |" for line in cells)
    return "\n".join([headings, "|---|" + f"{alignment}|" * (len(cells[0]) - 1), *lines])
