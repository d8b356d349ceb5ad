"""`record_table.py FILE` rewrites the end of the docs' bundle page from the table of records. Run `make docs`."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any

from liteshield.compiler.record_table import record_table

_START = """\
## The records

`make docs` generates this section from `policies/plan_records.yaml`. A field's type follows its name, unless that is
`text` or the name itself. A field with `?` may be empty.
"""


def render(page: str) -> str:
    table = record_table()
    records = [(f"`{name}`", _fields(record), _notes(record)) for name, record in table["records"].items()]
    types = [(f"`{name}`", _holds(field_type)) for name, field_type in table["types"].items()]
    tables = [_table(("record", "fields", "notes"), records), _table(("type", "holds"), types), *_words(table["types"])]
    kept = page.partition(_START.splitlines()[0])[0]
    return kept + Template("\n".join([_START, *tables])).substitute(table["bounds"])


def _fields(record: Mapping[str, Any]) -> str:
    fields = record["fields"].items()
    return ", ".join(name if spelled in ("text", name) else f"{name} (`{spelled}`)" for name, spelled in fields)


def _notes(record: Mapping[str, Any]) -> str:
    most = f"A plan has at most ${record['most']}." if "most" in record else ""
    return f"{record.get('about', '')} {most}".strip()


def _holds(field_type: Mapping[str, Any]) -> str:
    if "letters" in field_type:
        return "any of the letters below"
    if words := field_type.get("values") or field_type.get("boolean"):
        return " or ".join(f"`{word}`" if word else "nothing" for word in words)
    return str(field_type["about"])


def _words(types: Mapping[str, Any]) -> Iterator[str]:
    """A table for each type that explains its words or letters."""
    for name, field_type in types.items():
        words = field_type.get("values")
        if "letters" in field_type:
            words = {letter: about for letter, (_, about) in field_type["letters"].items()}
        if isinstance(words, dict):
            yield _table((f"`{name}`", "meaning"), [(f"`{word}`", about) for word, about in words.items()])


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *rows))


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(render(path.read_text(encoding="utf-8")), encoding="utf-8")
