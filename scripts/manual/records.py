"""The records of the plan file, from the table that also generates their C structs and readers."""

from collections.abc import Iterator, Mapping
from string import Template
from typing import Any

from liteshield.compiler.record_table import record_table
from scripts.manual.markdown import table


def render() -> str:
    known = record_table()
    records = [(f"`{name}`", _fields(record), _notes(record)) for name, record in known["records"].items()]
    types = [(f"`{name}`", _holds(field_type)) for name, field_type in known["types"].items()]
    tables = [table(("record", "fields", "notes"), records), table(("type", "holds"), types), *_words(known["types"])]
    return Template("\n".join(tables)).substitute(known["bounds"])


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
            yield table((f"`{name}`", "meaning"), [(f"`{word}`", about) for word, about in words.items()])
