"""Puts the workloads together, checks them as `lint` would, and writes the composition."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from liteshield.docker_compose.left_out import report_left_out
from liteshield.docker_compose.lifecycle import dependencies_of, lifecycle_of, limits_of
from liteshield.docker_compose.names import with_names_in_use
from liteshield.docker_compose.network import Member
from liteshield.docker_compose.process import command_of, environment_settings, identity_of, read_environment
from liteshield.docker_compose.project import Project, load_project
from liteshield.docker_compose.secrets import Store, WorkloadSecrets
from liteshield.docker_compose.service import Place, Service, Settings, chosen_services
from liteshield.docker_compose.storage import filesystem_of, is_built_locally
from liteshield.docker_compose.value import RelativePath
from liteshield.docker_compose.variables import Variables
from liteshield.docker_compose.withheld import Withheld
from liteshield.errors import LiteShieldError, Origin
from liteshield.lint.linter import errors_in
from liteshield.policy.composition import composition_of
from liteshield.policy.composition_file import folder_name
from liteshield.policy.document import Node
from liteshield.policy.names import parse_name
from liteshield.policy.writer import render_settings
from liteshield.profile.formats.notes import Conversion, Notes, header_of
from liteshield.profile.restate import relative_path

_DEFAULT_STEM = "liteshield"


class Imported(NamedTuple):
    conversion: Conversion
    place: Place
    secret_files: Mapping[str, str]
    """What `write_secrets` is to write."""
    mounted_files: set[str]
    inputs: list[str]
    needs_archives: bool
    """Whether the user is to save an image to the folder of images."""


def import_composition(path: str, output: str | None, environment: Mapping[str, str]) -> Imported:
    """Writes nothing. Without `output`, the text is for the folder of `path`. Raises `LiteShieldError`."""
    notes, withheld, place = Notes(), Withheld(), _place(path, output)
    project = load_project(path, Variables(environment, withheld, notes))
    services = with_names_in_use(chosen_services(project, place, notes))
    store = Store(place, withheld, notes)
    workloads = _workloads(services, store)
    _say_what_differs(path, project, notes)
    document = project.document
    stated_name = document.variables.get("COMPOSE_PROJECT_NAME") or document["name"].text()
    name = document["name"].parsed(parse_name, stated_name.lower()) if stated_name else folder_name(document.node)
    heading: Settings = {"version": 1, "name": name}
    _check(heading, workloads, services, document.origin)
    settings = heading | {"workloads": {name: _written(each, place) for name, each in workloads.items()}}
    text = render_settings(settings, header_of(f"Imported from {os.path.basename(path)}.", notes.listed()))
    needs_archives = any(map(is_built_locally, services.values()))
    conversion = Conversion(text, notes.listed())
    return Imported(conversion, place, store.files, store.mounted, list(project.files), needs_archives)


def _place(path: str, output: str | None) -> Place:
    if output is None or (os.path.exists(output) and not os.path.isfile(output)):
        return Place(os.path.realpath(os.path.dirname(path)), _DEFAULT_STEM, is_file=False)
    folder, name = os.path.split(output)
    return Place(os.path.realpath(folder), os.path.splitext(name)[0], is_file=True)


def _workloads(services: Mapping[str, Service], store: Store) -> dict[str, Settings]:
    environments = [read_environment(service) for service in services.values()]
    dependencies = {service.name: dependencies_of(service, services) for service in services.values()}
    jobs = {
        name
        for conditions in dependencies.values()
        for name, condition in conditions.items()
        if condition == "service_completed_successfully"
    }
    members = [Member(service, service.name in jobs) for service in services.values()]
    workloads = {}
    for service, environment, member in zip(services.values(), environments, members, strict=True):
        secrets = WorkloadSecrets(service, store)
        variables = environment_settings(service, environment, secrets)
        workloads[service.name] = {
            "command": secrets.words(command_of(service), service["command"].origin),
            **identity_of(service),
            **variables,
            "secrets": secrets.settings,
            "filesystem": filesystem_of(service, secrets),
            "network": member.settings(members),
            **limits_of(service),
            "depends_on": list(dependencies[service.name]),
            **lifecycle_of(service, secrets, service.name in jobs),
        }
    for service in services.values():
        report_left_out(service)
    return {name: _without_blanks(settings) for name, settings in workloads.items()}


def _say_what_differs(path: str, project: Project, notes: Notes) -> None:
    origin = Origin.named(path)
    message = "what a workload writes outside its volumes is kept in memory, and is lost when it restarts"
    notes.add("note", message, origin)
    if project.document["models"]:
        notes.add("skipped", "`models` is left out", project.document["models"].origin)
    stem, extension = os.path.splitext(path)
    if os.path.exists(override := f"{stem}.override{extension}"):
        notes.add("skipped", f"{os.path.basename(override)} is not read", origin)


def _without_blanks(settings: Settings) -> Settings:
    kept = {key: _without_blanks(value) if isinstance(value, dict) else value for key, value in settings.items()}
    return {key: value for key, value in kept.items() if value not in (None, [], {})}


def _check(
    heading: Settings, workloads: Mapping[str, Settings], services: Mapping[str, Service], origin: Origin
) -> None:
    """A fault is reported at the service that it comes from."""
    origins = {service.name: service.stated.origin for service in services.values()}
    nodes = {key: Node.of(value, origin) for key, value in heading.items()}
    nodes["workloads"] = Node({name: Node.of(each, origins[name]) for name, each in workloads.items()}, origin, origins)
    if errors := errors_in(composition_of(Node(nodes, origin, dict.fromkeys(nodes, origin)))):
        raise LiteShieldError.together(errors)


def _written(value: object, place: Place) -> object:
    if isinstance(value, dict):
        return {key: _written(item, place) for key, item in value.items()}
    if isinstance(value, list):
        return [_written(item, place) for item in value]
    return relative_path(value, place.folder) if isinstance(value, RelativePath) else value
