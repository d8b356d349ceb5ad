"""Reads a composition: each workload's merged policy, and an order in which they can start."""

import dataclasses
import graphlib
import ipaddress
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from liteshield.errors import LiteShieldError, Origin, quoted, suggestion
from liteshield.policy.command import require_secrets
from liteshield.policy.composition_file import EXAMPLE, folder_name, origin_of, read_document
from liteshield.policy.composition_models import CompositionFile, WorkloadPolicy
from liteshield.policy.document import Node, parse_document
from liteshield.policy.env_file import read_env_file
from liteshield.policy.layer import Layer
from liteshield.policy.loader import load_parents, preset_names
from liteshield.policy.merging import MergedPolicy, merge
from liteshield.policy.root_image import root_image
from liteshield.policy.source import read_text
from liteshield.policy.validation import validate_as
from liteshield.policy.values import Endpoint
from liteshield.system import host_facts


@dataclass(frozen=True)
class Workload:
    name: str
    origin: Origin
    keys: WorkloadPolicy
    """What the composition itself says."""
    layer: Layer
    policy: MergedPolicy


@dataclass(frozen=True)
class Metrics:
    endpoint: Endpoint
    origin: Origin

    @property
    def is_public(self) -> bool:
        return not ipaddress.ip_address(self.endpoint.address).is_loopback


@dataclass(frozen=True)
class Composition:
    name: str
    file: str
    workloads: Mapping[str, Workload]
    """Each comes after those that it depends on, and otherwise in the file's order."""
    states_name: bool = True
    """Otherwise the name is made from the folder's."""
    facts: tuple[host_facts.Fact, ...] = ()
    """What was asked about the host's files to load it."""
    metrics: Metrics | None = None


def is_composition(path: str) -> bool:
    """Whether the file has `workloads`. Whatever else is wrong with it is left to its loader."""
    # A pipe can be read only once.
    if path in preset_names() or not os.path.isfile(path):
        return False
    text = ""
    try:
        text = read_text(origin_of(path))
        document = parse_document(text, origin_of(path)) if "workloads" in text else None
    except LiteShieldError:
        return re.search("^workloads *:", text, re.MULTILINE) is not None
    return document is not None and isinstance(document.value, dict) and "workloads" in document.value


def load_composition(path: str | os.PathLike[str]) -> Composition:
    """Raises `LiteShieldError`."""
    file = os.fspath(path)
    with host_facts.Collector() as facts:
        host_facts.real_path(file)
        composition = composition_of(read_document(file))
    return dataclasses.replace(composition, facts=tuple(dict.fromkeys(facts)))


def composition_of(document: Node) -> Composition:
    stated = validate_as(CompositionFile, document)
    if not stated.workloads:
        raise LiteShieldError("the composition has no workload", f"add one, {EXAMPLE}", document.keys["workloads"])
    parsed: dict[Origin, Layer] = {}
    workloads = {name: _workload(name, keys, document, parsed) for name, keys in stated.workloads.items()}
    ordered = {name: workloads[name] for name in _start_order(workloads)}
    metrics = Metrics(stated.metrics, document.keys["metrics"]) if stated.metrics else None
    name = stated.name or folder_name(document)
    return Composition(name, document.origin.file, ordered, bool(stated.name), metrics=metrics)


def _workload(name: str, keys: WorkloadPolicy, document: Node, parsed: dict[Origin, Layer]) -> Workload:
    origin = document.key_origin(["workloads", name])
    layer = Layer(keys, document.find(["workloads", name]), os.path.dirname(origin.file))
    named = Layer.from_settings({"hostname": name}, origin)
    files = tuple(layer.absolute(file, layer.origin("env_file", index)) for index, file in enumerate(keys.env_file))
    keys = keys.model_copy(update={"env_file": files})
    policy = _with_env_files(merge([named, *load_parents(layer, parsed), layer]), files, layer)
    _check_job(name, keys, layer)
    if not policy.command and not root_image(policy.filesystem):
        raise LiteShieldError(f"the workload {name} has no command", "add one, as in `command: [redis-server]`", origin)
    if keys.healthcheck and keys.healthcheck.command:
        require_secrets(keys.healthcheck.command, policy.secrets, layer.origin("healthcheck", "command"))
    return Workload(name, origin, keys, layer, policy)


def _with_env_files(policy: MergedPolicy, files: Sequence[str], layer: Layer) -> MergedPolicy:
    """They override what the workload extends, and its own `environment` overrides them."""
    variables, origins = dict(policy.environment), dict(policy.variable_origins)
    for index, file in enumerate(files):
        origin = layer.origin("env_file", index)
        for name, value in _read_variables(file, origin).items():
            if name not in layer.policy.environment:
                variables[name], origins[name] = value, origin
    return dataclasses.replace(policy, environment=variables, variable_origins=origins)


def _read_variables(file: str, origin: Origin) -> dict[str, str]:
    # A pipe would block, and could not be read again by `reload`.
    if not os.path.isfile(host_facts.real_path(file)):
        cause = "is not a regular file" if os.path.exists(file) else "does not exist"
        raise LiteShieldError(f"{file} {cause}", "create it, or correct `env_file`", origin)
    variables = {}
    for name, value in read_env_file(file).items():
        if value is None:
            hint = (
                f"write {name}=VALUE, or pass the caller's as in `secrets: {{NAME: {{from_env: {name}, env: {name}}}}}`"
            )
            raise LiteShieldError(f"{name} has no value in {file}", hint, origin)
        variables[name] = value
    return variables


def _check_job(name: str, keys: WorkloadPolicy, layer: Layer) -> None:
    if keys.job and keys.healthcheck:
        hint = "remove the check: a job is ready once it has exited with 0"
        raise LiteShieldError(f"the job {name} has a health check", hint, layer.origin("healthcheck"))
    if keys.job and keys.restart == "always":
        hint = "use `restart: on-failure` to try it again"
        raise LiteShieldError(f"the job {name} would never be done", hint, layer.origin("restart"))


def _start_order(workloads: Mapping[str, Workload]) -> list[str]:
    for workload in workloads.values():
        for index, other in enumerate(workload.keys.depends_on):
            if other not in workloads:
                hint = suggestion(other, workloads) or f"the workloads are {', '.join(itertools.islice(workloads, 20))}"
                message = f"{workload.name} depends on {quoted(other)}, which is no workload"
                raise LiteShieldError(message, hint, workload.layer.origin("depends_on", index))
    sorter = graphlib.TopologicalSorter({name: workload.keys.depends_on for name, workload in workloads.items()})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        last = workloads[cycle[-2]]
        origin = last.layer.origin("depends_on", last.keys.depends_on.index(cycle[-1]))
        hint = "remove this entry: network.allow lets one workload reach another without it"
        raise LiteShieldError(f"`depends_on` goes in a circle: {' -> '.join(cycle)}", hint, origin) from None
    positions = {name: position for position, name in enumerate(workloads)}
    order: list[str] = []
    while ready := sorted(sorter.get_ready(), key=positions.__getitem__):
        order += ready
        sorter.done(*ready)
    return order
