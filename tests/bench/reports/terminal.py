"""The tables that a run prints."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..goals import judge
from . import Run
from .tables import group_table, setup_lines

VERDICT_STYLES = {"met": "green", "missed": "bold red", "not measured": "yellow"}


def print_report(console: Console, run: Run) -> None:
    setup = Table.grid(padding=(0, 2))
    for name, text in setup_lines(run).items():
        setup.add_row(Text(name, "bold"), Text(text))
    console.print(setup)

    for group in run.groups:
        (first, *headings), *lines = group_table(run, group, described=False)
        figures = Table(first, box=box.SIMPLE_HEAD, pad_edge=False)
        for heading in headings:
            figures.add_column(heading, justify="right", overflow="fold")
        for line in lines:
            figures.add_row(*(Text(cell, "bold red" if cell == "failed" else "") for cell in line))
        console.print(figures)

    goals = Table("verdict", "goal", "measured", box=box.SIMPLE_HEAD, pad_edge=False)
    for goal in judge(run.results):
        goals.add_row(Text(goal.verdict, VERDICT_STYLES[goal.verdict]), goal.text, goal.measured)
    if goals.rows:
        console.print(goals)
