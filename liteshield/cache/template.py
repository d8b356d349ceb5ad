"""An encoded plan with gaps for what must not be stored.

A request brings its command, its variables' values and its events' file. The policy's files bring their private text.
"""

import os
from collections.abc import Mapping

from liteshield.cache.request import Request
from liteshield.compiler.records import MAGIC, decode_records, encode_records

Excerpt = list[bytes | tuple[str, int, int]]
"""The pieces of a field. Each is public text, or a policy file's path with a start and an end in that file."""

Template = list[tuple[list[bytes], int, Excerpt]]
"""The plan's records, each with the index and the excerpt of a private field that was taken out, if there is one.

A record whose first field starts with "?" is a gap that the request fills.
"""


def make_template(plan: bytes, request: Request, excerpts: Mapping[bytes, Excerpt]) -> Template | None:
    """None if the plan has private text for which there is no excerpt."""
    template: Template = []
    for record in _with_gaps(plan, request):
        excerpt: Excerpt | None = []
        if index := _private_field(record):
            excerpt = excerpts.get(record.pop(index))
        if excerpt is None:
            return None
        template.append((record, index, excerpt))
    return template


def _private_field(record: list[bytes]) -> int:
    """Its index, or 0."""
    match record:
        case [b"argument" | b"environment", *_]:
            return 1
        case [b"secret_argument" | b"plugin_argument", *_]:
            return 2
        case [b"mount", b"view", *_]:
            return 3
    return 0


def _with_gaps(plan: bytes, request: Request) -> list[list[bytes]]:
    records = decode_records(plan.removeprefix(MAGIC))
    hostname = next(fields[0] for name, *fields in records if name == b"hostname")
    template = [[b"?command"]] if request.command else []
    for record in records:
        match record:
            case [b"argument", _] if request.command:
                pass
            case [b"environment", entry] if (name := entry.partition(b"=")[0]) in request.variables:
                template.append([b"?environment", name])
            case [b"identity", _, digest] if request.command:
                template.append([b"?identity", hostname, digest])
            case [b"events_file", _]:
                template.append([b"?events"])
            case _:
                template.append(record)
    return template


def fill_template(template: Template, request: Request, files: Mapping[str, bytes]) -> bytes:
    records: list[list[bytes]] = []
    for record, index, excerpt in template:
        match record:
            case _ if index:
                pieces = (each if isinstance(each, bytes) else files[each[0]][each[1] : each[2]] for each in excerpt)
                records.append([*record[:index], b"".join(pieces), *record[index:]])
            case [b"?command"]:
                records += ([b"argument", word] for word in request.command)
            case [b"?environment", name]:
                records.append([b"environment", name + b"=" + request.variables[name]])
            case [b"?identity", hostname, digest]:
                records.append([b"identity", os.path.basename(request.command[0]) or hostname, digest])
            case [b"?events"]:
                records.append([b"events_file", os.fsencode(request.events or "")])
            case _:
                records.append(record)
    return MAGIC + encode_records(records)
