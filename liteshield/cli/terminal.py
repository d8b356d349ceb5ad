"""Rich output in which no text is markup or a control sequence."""

from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from liteshield.cli.output import escape_what_the_locale_lacks
from liteshield.errors import printable


def text(content: str, style: str = "") -> Text:
    return Text(printable(content), style)


def grid(rows: Iterable[Sequence[Text]], unbroken: int = 1) -> RenderableType:
    """Indented columns with no rules. All but the first `unbroken` wrap to fit, and nothing is cut off."""
    table = Table.grid(padding=(0, 2))
    for row in rows:
        for index in range(len(table.columns), len(row)):
            table.add_column(overflow="fold", no_wrap=index < unbroken)
        table.add_row(*row)
    return Padding(table, (0, 0, 0, 2), expand=False)


def show(parts: Iterable[RenderableType]) -> None:
    escape_what_the_locale_lacks()
    console = Console(markup=False, emoji=False, highlight=False)
    with console.capture() as captured:
        for part in parts:
            console.print(part)
    # Tables pad each line to their width.
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
