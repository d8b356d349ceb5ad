"""The services that become workloads, and what each part of the translation needs to know about one."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from liteshield.docker_compose.project import Project
from liteshield.docker_compose.value import RelativePath, Value
from liteshield.errors import Origin
from liteshield.profile.formats.notes import Effect, Notes

Settings: TypeAlias = dict[str, object]
"""A part of a composition, in the shape that its file has. None counts as left out."""

_NEEDS_ESCAPE = re.compile(r"[^A-Za-z0-9_.:-]|^[.-]")
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Place:
    """Where the composition will be."""

    folder: str
    stem: str
    is_file: bool

    def beside(self, kind: str, name: str = "") -> RelativePath:
        """The folder for `volumes`, `secrets` or `images`, or something in it."""
        return RelativePath(f"{self.folder.rstrip('/')}/{self.stem}.{kind}/{name}".rstrip("/"))


@dataclass(frozen=True)
class Service:
    key: str
    """Its name in the file."""
    name: str
    """Its name as a workload."""
    stated: Value
    project: Project
    place: Place
    notes: Notes

    def __getitem__(self, key: str) -> Value:
        return self.stated[key]

    def note(self, effect: Effect, message: str, origin: Origin, detail: str = "") -> None:
        self.notes.add(effect, message, origin, [f"{self.name} ({detail})" if detail else self.name])

    def other(self, name: str, user: Value) -> "Service":
        return replace(self, key=name, name=plain_name(name), stated=self.project.definition("services", name, user))

    @property
    def replicas(self) -> int:
        counts = (self["deploy"]["replicas"].number(), self["scale"].number(), 1)
        return next(count for count in counts if count is not None)


def file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", text).lstrip(".-")[:100] or "_"


def distinct_name(*parts: str) -> str:
    """A file's name that no other parts give: "org" and "app:1" give org+app=1. It never holds a comma."""
    name = "+".join(_NEEDS_ESCAPE.sub(_escaped, part).replace(":", "=") for part in parts)
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_LONGEST_NAME]}~{hashlib.sha256(name.encode()).hexdigest()[:32]}"


def _escaped(letter: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in letter[0].encode())


def plain_name(text: str) -> str:
    """One that a workload can have."""
    name = re.sub(r"[^a-z0-9_-]+", "-", text.lower())[:63].strip("-_")
    return f"service-{name[:55]}".rstrip("-") if name in ("", "host", "localhost") or name.isdigit() else name


def chosen_services(project: Project, place: Place, notes: Notes) -> dict[str, Service]:
    """Those that `docker compose up` would start, by the names that the file gives them."""
    services: dict[str, Service] = {}
    for name, service in _started(project, place, notes):
        if any(service.name == other.name for other in services.values()):
            raise service.stated.error(f"two services would both be the workload {service.name}", "rename one")
        services[name] = service
    if not services:
        raise project.document.error("no service would start", "choose profiles with COMPOSE_PROFILES")
    return services


def _started(project: Project, place: Place, notes: Notes) -> Iterator[tuple[str, Service]]:
    active = {name.strip() for name in (project.document.variables.get("COMPOSE_PROFILES") or "").split(",")}
    for name, stated in project.sections["services"].items():
        service = Service(name, plain_name(name), stated, project, place, notes)
        profiles = {profile.text() for profile in stated["profiles"].items()}
        if profiles and "*" not in active and profiles.isdisjoint(active):
            service.note("skipped", "COMPOSE_PROFILES names no profile of {names}", stated["profiles"].origin)
        elif service.replicas == 0:
            service.note("skipped", "{names} would have no replica", stated.origin)
        elif stated["provider"]:
            service.note("skipped", "{names} would be run by a provider", stated["provider"].origin)
        else:
            yield name, service
