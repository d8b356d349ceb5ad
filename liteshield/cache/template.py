"""An encoded plan with gaps for what a request brings: its command, its variables' values and its events' file."""

import os

from liteshield.cache.request import Request
from liteshield.compiler.records import MAGIC, decode_records, encode_records

Template = list[list[bytes]]
"""The plan's records. A gap is a record whose first field starts with "?"."""


def make_template(plan: bytes, request: Request) -> Template:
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


def fill_template(template: Template, request: Request) -> bytes:
    records: list[list[bytes]] = []
    for record in template:
        match record:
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
