"""What a service runs, as whom, and with which variables."""

import os
import shlex
from dataclasses import dataclass, field

from liteshield.docker_compose.secrets import WorkloadSecrets
from liteshield.docker_compose.service import Service, Settings
from liteshield.docker_compose.value import Value
from liteshield.docker_compose.withheld import is_credential
from liteshield.errors import Origin, quoted
from liteshield.policy.env_file import read_env_file
from liteshield.policy.source import read_text


def command_of(service: Service) -> list[str]:
    """With markers. Unless the service has an `entrypoint`, it follows the image's."""
    entrypoint = _words(service["entrypoint"])
    words = ([] if entrypoint == [""] else entrypoint) + _words(service["command"])
    if service["entrypoint"] and not words:
        raise service["entrypoint"].error("the entry point is empty, and there is no command", "add `command`")
    return words


def _words(stated: Value) -> list[str]:
    if stated.is_list:
        return [word.marked_text() if word else str(word.node.value) for word in stated.items()]
    try:
        return shlex.split(stated.marked_text())
    except ValueError as error:
        raise stated.error(f"cannot split `{stated.name}` into words: {error}", "write it as a list") from None


def identity_of(service: Service) -> Settings:
    user, _, group = service["user"].text().partition(":")
    if user.isdigit() and group.isdigit():
        user = f"{user}:{group}"
    elif group and group != user:
        service.note(
            "wider", "{names} will keep the user's own group; write UID:GID for another", service["user"].origin
        )
    return {
        "workdir": service["working_dir"].text() or None,
        "user": user or None,
        "hostname": service["hostname"].text() or None,
    }


@dataclass
class Environment:
    """A service's variables, with markers."""

    own: dict[str, tuple[str, Origin]] = field(default_factory=dict)
    from_files: dict[str, tuple[str, Origin]] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    are_files_literal: bool = True
    """Whether a composition would read the files as Docker does."""


def read_environment(service: Service) -> Environment:
    """This also makes their credentials known, so it is done for all services before anything is translated."""
    environment = Environment()
    for entry in service["env_file"].items():
        _read_file(service, entry, environment)
    for entry in service["environment"].items():
        name, equals, text = entry.marked_text().partition("=")
        name = entry.plain(name)
        value = text if equals else entry.variables.get(name)
        if value is None:
            service.note("skipped", "a variable without a value is left out of {names}", entry.origin, name)
        else:
            environment.own[name] = entry.variables.withheld.guard(name, value), entry.origin
    return environment


def _read_file(service: Service, entry: Value, environment: Environment) -> None:
    path = (entry["path"] if entry.is_mapping else entry).path()
    form = entry["format"].text() if entry.is_mapping else ""
    if form not in ("", "raw"):
        raise entry.error(f"unknown format {quoted(form)} for `env_file`", "write raw, or leave it out")
    is_required = not entry.is_mapping or entry["required"].flag(default=True)
    if not os.path.isfile(path):
        if is_required:
            raise entry.error(f"{path} is missing, or not a regular file", "create it, or correct `env_file`")
        service.note("skipped", "an optional `env_file` is missing for {names}", entry.origin, os.path.basename(path))
        return
    variables = _read_raw(path) if form else entry.variables.read_file(path)
    environment.files.append(path)
    environment.are_files_literal &= not form and None not in variables.values() and variables == read_env_file(path)
    for name, stated in variables.items():
        if (value := entry.variables.get(name) if stated is None else stated) is not None:
            environment.from_files[name] = entry.variables.withheld.guard(name, value), entry.origin


def _read_raw(path: str) -> dict[str, str | None]:
    """Quotes and dollar signs are part of a value."""
    lines = [line.lstrip() for line in read_text(Origin.named(path)).split("\n")]
    settings = [line.partition("=") for line in lines if line and not line.startswith("#")]
    return {name: value if equals else None for name, equals, value in settings}


def environment_settings(service: Service, environment: Environment, secrets: WorkloadSecrets) -> Settings:
    """Files stay where they are, unless a variable in them is filled in or becomes a secret."""
    withheld = secrets.store.withheld
    merged = {
        name: (withheld.recognise(text), origin)
        for name, (text, origin) in (environment.from_files | environment.own).items()
    }
    secret = {name for name, (text, _) in merged.items() if is_credential(name, text)}
    has_credentials = not secret.isdisjoint(environment.from_files)
    keeps_files = environment.are_files_literal and not has_credentials
    if not keeps_files:
        reason = "holds credentials" if has_credentials else "is written in a way that only Docker reads"
        message = (
            f"the `env_file` of {{names}} {reason}, so its values are copied, and later edits to it have no effect"
        )
        service.note("note", message, service["env_file"].origin)
    variables = {}
    for name, (text, origin) in merged.items():
        if name in secret:
            secrets.add(name, text, origin, variable=name)
        elif name in environment.own or not keeps_files:
            variables[name] = text
    return {"env_file": environment.files if keeps_files else None, "environment": variables}
