"""A service's image, volumes, bind mounts, tmpfs mounts and configs."""

import os
import shlex
import stat
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from liteshield.docker_compose.secrets import Store, WorkloadSecrets
from liteshield.docker_compose.service import Service, Settings, distinct_name
from liteshield.docker_compose.value import Value
from liteshield.docker_compose.withheld import is_credential
from liteshield.errors import quoted
from liteshield.policy.host_paths import control_sockets, is_system, sensitive_paths
from liteshield.policy.image_names import TRANSPORT
from liteshield.system import host_facts
from liteshield.system.paths import moved, normal, within

_OPTIONS = ("ro", "rw", "z", "Z", "nocopy", "cached", "delegated", "consistent")
_PROPAGATIONS = ("shared", "slave", "private", "rshared", "rslave", "rprivate")
_MAX_CHAIN = 32

_Lent: TypeAlias = dict[str, dict[object, Settings]]
"""For each service that `volumes_from` names, its mounts by path."""


def filesystem_of(service: Service, secrets: WorkloadSecrets) -> list[Settings]:
    stated = [*_volumes(service, service, (), {}), *_tmpfs(service), *_configs(service, secrets)]
    for path, source in secrets.elsewhere.items():
        stated += _from_file(service, secrets.store, path, source)
    mounts = {str(mount["path"]): mount for mount in stated}
    covered = dict.fromkeys(path for mount in mounts.values() for path in _own(service, mount) if path not in mounts)
    return [_image(service), *mounts.values(), *map(_cover, covered)]


def _cover(path: str) -> Settings:
    return {"path": path, "type": "hidden"}


def is_built_locally(service: Service) -> bool:
    return service["pull_policy"].text() in ("never", "build") or bool(service["build"])


def _image(service: Service) -> Settings:
    name = service["image"].text()
    if not name and not service["build"]:
        raise service.stated.error(f"the service {service.name} has no `image` and no `build`", "add one")
    if is_built_locally(service):
        source: str = service.place.beside("images", f"{_archive_name(service)}.tar")
        words = ["docker", "save", "-o", os.path.relpath(source, service.place.folder), name or "IMAGE"]
        message = f"build the image of {{names}}, and save it with `{shlex.join(words)}`"
        if not os.path.isfile(source):
            service.note("to do", message, service.stated.origin)
    else:
        source = TRANSPORT + name
    service["build"].ignore()
    is_read_only = service["read_only"].flag()
    if not is_read_only and service["user"].text().partition(":")[0] not in ("root", "0"):
        message = "{names} can write to the whole image, even as a user other than root; `mode: ro` on it prevents that"
        service.note("wider", message, service.stated.origin)
    keeps_entrypoint = bool(service["command"]) and not service["entrypoint"]
    return {
        "path": "/",
        "type": "image",
        "source": source,
        "mode": "ro" if is_read_only else "rw",
        "entrypoint": keeps_entrypoint or None,
        "accounts": True,
    }


def _archive_name(service: Service) -> str:
    """An image that is built without a name is called after its service, unless another image has that name."""
    if name := service["image"].text():
        return distinct_name(*name.split("/"))
    is_taken = any(
        other["image"].marked_text() == service.key for other in service.project.sections["services"].values()
    )
    return distinct_name(service.key) + (",built" if is_taken else "")


def _own(service: Service, mount: Settings) -> Iterator[str]:
    """Where a bind mount would show the secrets, volumes and images of all workloads."""
    for folder in map(service.place.beside, ("secrets", "volumes", "images")) if mount["type"] == "host" else ():
        if within(folder, source := os.path.realpath(str(mount["source"]))):
            yield moved(folder, source, str(mount["path"]))


def _volumes(service: Service, owner: Service, visited: Sequence[str], known: _Lent) -> Iterator[Settings]:
    """Those of `owner`, as `service` gets them. Each lender is read once, however many ways lead to it."""
    for entry in owner["volumes_from"].items():
        name, _, mode = entry.text().partition(":")
        if name == "container":
            service.note("narrower", "{names} will lack the volumes of a container outside the file", entry.origin)
        elif name in visited or len(visited) == _MAX_CHAIN:
            raise entry.error(f"`volumes_from` goes in a circle, or over {_MAX_CHAIN} steps", "remove one of its steps")
        else:
            if name not in known:
                lent = _volumes(service, owner.other(name, entry), (*visited, name), known)
                known[name] = {mount["path"]: mount for mount in lent}
            for mount in known[name].values():
                yield mount | {"mode": "ro"} if mode == "ro" and mount["type"] == "host" else mount
    for entry in owner["volumes"].items():
        yield from _long_volume(owner, entry) if entry.is_mapping else [_short_volume(owner, entry)]


def _short_volume(service: Service, entry: Value) -> Settings:
    parts = entry.text().split(":")
    if len(parts) == 1:
        return _volume(service, entry, "", parts[0], "rw")
    options = parts[2].split(",") if len(parts) == 3 else []
    if len(parts) > 3 or not parts[0] or not set(options) <= {*_OPTIONS, *_PROPAGATIONS}:
        raise entry.error(f"{quoted(entry.text())} is not a volume", "write SOURCE:TARGET[:ro], with Linux paths")
    mode = "ro" if "ro" in options else "rw"
    if parts[0].startswith((".", "/", "~")):
        return _bind(service, entry, entry.path(parts[0]), parts[1], mode, create=True)
    return _volume(service, entry, parts[0], parts[1], mode)


def _long_volume(service: Service, entry: Value) -> Iterator[Settings]:
    target, mode = entry["target"].text(), "ro" if entry["read_only"].flag() else "rw"
    match kind := entry["type"].text():
        case "bind":
            create = entry["bind"]["create_host_path"].flag()
            yield _bind(service, entry, entry["source"].path(), target, mode, create)
        case "volume" | "":
            entry["volume"]["nocopy"].ignore()
            yield _volume(service, entry, entry["source"].text(), target, mode, entry["volume"]["subpath"].text())
        case "tmpfs":
            yield {"path": _target(entry, target), "type": "tmpfs", "size": entry["tmpfs"]["size"].text() or None}
        case "image":
            yield {"path": _target(entry, target), "type": "image", "source": TRANSPORT + entry["source"].text()}
        case _:
            service.note("narrower", "{names} will lack a volume of another type", entry.origin, kind)


def _target(entry: Value, path: str) -> str:
    if not path:
        raise entry.error("the mount has no target", "give its path in the container")
    return normal(path)


def _volume(service: Service, entry: Value, name: str, target: str, mode: str, inner: str = "") -> Settings:
    path = _target(entry, target)
    if name:
        stated = service.project.definition("volumes", name, entry)
        name = _first_of_same_name(service, stated) or name
        options = stated["driver_opts"]
        flags = options["o"].marked_text().split(",")
        mode = "ro" if "ro" in flags else mode
        if "bind" in flags:
            return _bind(service, entry, options["device"].path(options["device"].text() + normal(inner)), path, mode)
        if options or stated["external"] or stated["driver"].text() not in ("", "local"):
            service.notes.add(
                "skipped", "a local folder stands in for the volume {names}, without its data", entry.origin, [name]
            )
    folder = distinct_name(name) if name else distinct_name(service.key, *path.split("/")[1:])
    message = f"{service.place.stem}.volumes has a folder for {{names}}, which starts without the image's files"
    service.notes.add("note", message, entry.origin, [folder])
    if not name and service.replicas > 1:
        service.note("wider", "the replicas of {names} share a volume that has no name", entry.origin, path)
    source = service.place.beside("volumes", folder + normal(inner))
    return {"path": path, "type": "host", "source": source, "mode": mode, "create": True}


def _first_of_same_name(service: Service, volume: Value) -> str | None:
    """Volumes that state one `name` are one volume."""
    name, volumes = volume["name"].text(), service.project.sections["volumes"]
    return next((key for key, each in volumes.items() if name and each["name"].text() == name), None)


def _bind(service: Service, entry: Value, source: str, target: str, mode: str, create: bool = False) -> Settings:
    """A mount that is refused is covered, so that what is written there fails and is not lost."""
    path, spellings = _target(entry, target), (source, os.path.realpath(source))
    is_socket = stat.S_ISSOCK(host_facts.own_kind(source))
    if any(any(sensitive_paths(each)) or (is_socket and any(control_sockets(each))) for each in spellings):
        service.note("narrower", "{names} will not get a path with the host's keys or controls", entry.origin, source)
        return _cover(path)
    if mode == "rw" and any(map(is_system, spellings)):
        service.note("narrower", "{names} will get a system path read-only", entry.origin, source)
        mode, create = "ro", False
    create = create and (os.path.isdir(source) or not os.path.lexists(source))
    optional = {"create": create or None, "sockets": is_socket or None}
    return {"path": path, "type": "host", "source": source, "mode": mode, **optional}


def _tmpfs(service: Service) -> Iterator[Settings]:
    if size := service["shm_size"].text():
        yield {"path": "/dev/shm", "type": "tmpfs", "size": size}
    for entry in service["tmpfs"].items():
        path, _, rest = entry.text().partition(":")
        options = {name: value for name, _, value in (each.partition("=") for each in rest.split(",") if each)}
        if others := sorted(options.keys() - {"size", "rw", "exec", "nosuid", "nodev"}):
            service.note("wider", "{names} will lack options of a tmpfs", entry.origin, ", ".join(others))
        yield {"path": _target(entry, path), "type": "tmpfs", "size": options.get("size")}


def _configs(service: Service, secrets: WorkloadSecrets) -> Iterator[Settings]:
    for entry in service["configs"].items():
        name = (entry["source"] if entry.is_mapping else entry).text()
        path = normal((entry["target"].text() if entry.is_mapping else "") or name)
        stated = service.project.definition("configs", name, entry)
        if stated["file"]:
            yield _bind(service, entry, stated["file"].path(), path, "ro")
        elif stated["content"] or stated["environment"]:
            text = stated["content"].marked_text() or stated.variables.get(stated["environment"].text()) or ""
            text = secrets.store.withheld.recognise(text)
            if is_credential("", text):
                yield from _from_file(service, secrets.store, path, secrets.store.source(name, text, entry.origin))
            else:
                yield {"path": path, "type": "view", "content": text}
        else:
            service.note("narrower", "{names} will lack an external config", entry.origin, name)


def _from_file(service: Service, store: Store, path: str, source: Settings) -> Iterator[Settings]:
    """For a credential that is wanted at a path of its own."""
    if "file" in source:
        store.mounted.add(str(source["file"]))
        yield {"path": path, "type": "host", "source": source["file"], "mode": "ro"}
    else:
        message = "{names} will lack a file with a credential, because only /run/secrets can show a variable"
        service.note("narrower", message, service.stated.origin, path)
