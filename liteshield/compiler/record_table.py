"""Makes a plan's records from named fields, in the order and spelling that policies/plan_records.yaml gives them."""

import functools
import json
from collections.abc import Iterable, Mapping
from typing import Any

from liteshield import resources
from liteshield.compiler.records import Field

Record = tuple[Field, ...]


@functools.cache
def record_table() -> Mapping[str, Any]:
    table: dict[str, Any] = json.loads(resources.data("plan_records.json").read_bytes())
    table["bounds"] |= table.pop("shared_bounds")
    return table


def record(name: str, /, **values: object) -> Record:
    """A field of letters takes a mapping of their names to booleans, and a bitmap the numbers of its items."""
    table = record_table()
    fields = table["records"][name]["fields"]
    if values.keys() != fields.keys():
        raise TypeError(f"the record {name} has the fields {list(fields)}, not {list(values)}")
    return name, *(_spell(values[field], type_name, table) for field, type_name in fields.items())


def bitmap(items: Iterable[int], size: int) -> bytes:
    return sum(1 << item for item in items).to_bytes(size, "little")


def _spell(value: Any, type_name: str, table: Mapping[str, Any]) -> Field:
    if value is None and type_name.endswith("?"):
        return ""
    field_type = table["types"][type_name.removesuffix("?")]
    if "boolean" in field_type:
        when_false, when_true = field_type["boolean"]
        return str(when_true if value else when_false)
    if "letters" in field_type:
        return "".join(letter for letter, (flag, _) in field_type["letters"].items() if value[flag])
    if "bits" in field_type:
        return bitmap(value, table["bounds"][field_type["bits"]] // 8)
    return value if isinstance(value, bytes) else str(value)
