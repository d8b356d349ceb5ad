"""Reads a composition's file and its name. Most `compose` commands need no more, and so do not load the models."""

import os
import re
from dataclasses import replace

from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.docker_keys import compose_file_beside, import_hint
from liteshield.policy.document import Node, Null, parse_document
from liteshield.policy.names import NAME
from liteshield.policy.source import read_text

MAX_WORKLOADS = 1000

EXAMPLE = "as in `workloads: {web: {extends: [base], command: [python3, app.py]}}`"


def composition_name(path: str) -> tuple[str, bool]:
    """The name, and whether the file states it. A composition whose file has since gone wrong can still be stopped."""
    document = read_document(path)
    assert isinstance(document.value, dict)
    heading = {key: node for key, node in document.value.items() if key in ("version", "name")}
    plain = {key: node.value for key, node in heading.items() if not isinstance(node.value, Null)}
    name = plain.get("name")
    if plain.get("version") != "1" or not (name is None or (isinstance(name, str) and re.fullmatch(NAME, name))):
        _refuse(replace(document, value=heading | {"workloads": Node({}, document.origin)}))
    return str(name or folder_name(document)), bool(name)


def _refuse(heading: Node) -> None:
    """The models word the error."""
    from liteshield.policy.composition_models import CompositionFile
    from liteshield.policy.validation import validate_as

    validate_as(CompositionFile, heading)


def origin_of(file: str) -> Origin:
    return Origin(file, os.path.basename(file))


def read_document(file: str) -> Node:
    origin = origin_of(file)
    if not os.path.lexists(file) and (found := compose_file_beside(file)):
        raise LiteShieldError(f"{file} does not exist, and {found} is Docker's", import_hint(found))
    if not os.path.isfile(file):
        cause = "is not a regular file" if os.path.exists(file) else "does not exist"
        raise LiteShieldError(f"{file} {cause}", "name the composition's file, as in `liteshield compose -f FILE up`")
    document = parse_document(read_text(origin), origin)
    if not isinstance(document.value, dict):
        raise LiteShieldError("a composition must be a mapping of keys", "start it with `version: 1`", document.origin)
    if "command" in document.value and "workloads" not in document.value:
        hint = "run it with `liteshield run -p`, or name it in a workload's `extends`"
        raise LiteShieldError("this is a policy, not a composition", hint, document.keys["command"])
    if "services" in document.value:
        hint = f"list them under `workloads`, each as a policy, {EXAMPLE}"
        if "workloads" not in document.value and os.path.basename(file) != "liteshield.yaml":
            hint = f"if this is a Docker Compose file, {import_hint(file)}"
        raise LiteShieldError('a composition has no "services"', hint, document.keys["services"])
    workloads = document.value.get("workloads")
    if workloads and isinstance(workloads.value, dict) and len(workloads.value) > MAX_WORKLOADS:
        raise LiteShieldError(f"there are over {MAX_WORKLOADS:,} workloads", "split the composition", workloads.origin)
    # Such keys hold anchors that workloads share.
    return replace(document, value={key: node for key, node in document.value.items() if not key.startswith("x-")})


def folder_name(document: Node) -> str:
    folder = os.path.basename(os.path.dirname(os.path.abspath(document.origin.file)))
    if name := re.sub("[^a-z0-9_]+", "-", folder.lower())[:63].strip("-_"):
        return name
    raise LiteShieldError("the folder's name does not make a composition's name", "add `name:`", document.origin)
