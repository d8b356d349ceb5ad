"""Loads a Docker Compose file with those that it includes, and works `extends` into its services."""

import os
from dataclasses import dataclass, field, replace

from liteshield.docker_compose.value import Value
from liteshield.docker_compose.variables import Variables
from liteshield.errors import LiteShieldError, Origin, quoted, suggestion
from liteshield.policy.document import Node, Null, parse_document
from liteshield.policy.source import read_text

_SECTIONS = ("services", "networks", "volumes", "secrets", "configs")
_TOP_KEYS = (*_SECTIONS, "version", "name", "include", "models")
_REPLACED = ("command", "entrypoint", "test")
_MAX_FILES = 256
_MAX_CHAIN = 32


@dataclass
class Project:
    document: Value
    sections: dict[str, dict[str, Value]] = field(default_factory=lambda: {key: {} for key in _SECTIONS})
    files: dict[str, Node] = field(default_factory=dict)
    """By real path."""

    def definition(self, section: str, name: str, user: Value) -> Value:
        known = self.sections[section]
        if name not in known:
            raise user.error(f"{quoted(name)} is not among the `{section}`", suggestion(name, known) or "add it there")
        return known[name]


def load_project(path: str, variables: Variables) -> Project:
    document = _read(Origin.named(path), None)
    project = Project(Value(document, _with_dotenv(variables, os.path.dirname(path))))
    project.files[os.path.realpath(path)] = document
    _add(project, project.document, {os.path.realpath(path)})
    if not project.sections["services"]:
        raise project.document.error("the file has no `services`", "give a Docker Compose file")
    return project


def _with_dotenv(variables: Variables, folder: str) -> Variables:
    file = os.path.join(folder, ".env")
    return variables.with_file(file) if os.path.isfile(file) else variables


def _read(origin: Origin, named_at: Origin | None) -> Node:
    if not os.path.isfile(origin.file):
        cause = "is not a regular file" if os.path.exists(origin.file) else "does not exist"
        raise LiteShieldError(f"{origin.file} {cause}", "give a Docker Compose file", named_at)
    text = read_text(origin, named_at)
    if all(line.strip()[:1] in ("", "#") for line in text.splitlines()):
        raise LiteShieldError("the file is empty", "give a Docker Compose file", origin)
    document = parse_document(text, origin)
    if not isinstance(document.value, dict):
        raise LiteShieldError("the file is not a mapping of keys", "give a Docker Compose file", document.origin)
    return document


def _file(project: Project, stated: Value) -> Node:
    path = os.path.realpath(stated.path())
    if path not in project.files:
        if len(project.files) == _MAX_FILES:
            raise stated.error(f"the project has over {_MAX_FILES} files", "join some")
        project.files[path] = _read(Origin.named(os.path.relpath(stated.path())), stated.origin)
    return project.files[path]


def _add(project: Project, document: Value, included: set[str]) -> None:
    for key in document.entries():
        if key not in _TOP_KEYS and not key.startswith("x-"):
            hint = suggestion(key, _TOP_KEYS) or "a Docker Compose file lists its containers under `services`"
            raise LiteShieldError(f"unknown key {quoted(key)}", hint, document.node.keys[key])
    for entry in document["include"].items():
        _include(project, entry, included)
    for section in _SECTIONS:
        if document[section].is_list:
            raise document[section].error(f"`{section}` must be a mapping", "write each name as a key")
        for name, stated in document[section].entries().items():
            if section == "services" and name in project.sections[section]:
                raise stated.error(f"the service {quoted(name)} is in two files", "rename one, or use `extends`")
            node = _extended(project, document, stated, 0) if section == "services" else stated.node
            project.sections[section][name] = Value(node, document.variables)


def _include(project: Project, entry: Value, included: set[str]) -> None:
    paths = entry["path"].items() if entry.is_mapping else [entry]
    if len(paths) != 1 or (entry.is_mapping and entry["project_directory"]):
        hint = "import what `docker compose config --no-interpolate` prints"
        raise entry.error("an `include` takes one path here, and no `project_directory`", hint)
    if (real := os.path.realpath(paths[0].path())) in included:
        return
    included.add(real)
    variables = entry.variables
    files = entry["env_file"].items() if entry.is_mapping else []
    for file in reversed(files):
        variables = variables.with_file(file.path())
    if not files:
        variables = _with_dotenv(variables, os.path.dirname(paths[0].path()))
    _add(project, Value(_file(project, paths[0]), variables), included)


def _extended(project: Project, document: Value, service: Value, depth: int) -> Node:
    own = _in_one_form(service)
    if not (extends := service["extends"]):
        return own
    if depth == _MAX_CHAIN:
        raise extends.error("`extends` goes in a circle", "remove one of its steps")
    name = (extends["service"] if extends.is_mapping else extends).text()
    if extends.is_mapping and extends["file"]:
        document = Value(_file(project, extends["file"]), document.variables)
    if not (base := document["services"][name]):
        raise extends.error(f"there is no service {quoted(name)} to extend", "check `service` and `file`")
    return _merged(_extended(project, document, base, depth + 1), own)


def _in_one_form(service: Value) -> Node:
    """Keys that have two forms are brought to the one in which two services merge."""
    if not service.is_mapping:
        raise service.error("a service must be a mapping", "give it an `image` or a `build`")
    stated = service.entries()
    nodes = {key: value.node for key, value in stated.items() if value and key != "extends"}
    for key in nodes.keys() & {"depends_on", "networks"}:
        nodes[key] = Node({name: each.node for name, each in stated[key].entries().items()}, nodes[key].origin)
    for key in nodes.keys() & {"env_file", "tmpfs"}:
        nodes[key] = Node([each.node for each in stated[key].items()], nodes[key].origin)
    if service["environment"].is_mapping:
        settings = [_setting(name, value) for name, value in service["environment"].entries().items()]
        nodes["environment"] = Node(settings, nodes["environment"].origin)
    return replace(service.node, value=nodes)


def _setting(name: str, value: Value) -> Node:
    if not isinstance(value.node.value, str):
        raise value.error(f"the variable {quoted(name)} is a list or a mapping", "put its value in quotes")
    return Node(name.replace("$", "$$") + (f"={value.node.value}" if value else ""), value.origin)


def _merged(base: Node, own: Node) -> Node:
    if isinstance(base.value, list) and isinstance(own.value, list):
        return replace(own, value=base.value + own.value)
    if not isinstance(base.value, dict) or not isinstance(own.value, dict):
        return base if isinstance(own.value, Null) else own
    nodes = base.value | own.value
    for key in base.value.keys() & own.value.keys() - set(_REPLACED):
        nodes[key] = _merged(base.value[key], own.value[key])
    return Node(nodes, own.origin, base.keys | own.keys)
