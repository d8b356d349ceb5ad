"""Compiles a composition: a plan for each workload, checked against the others."""

import dataclasses
import functools
import ipaddress
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from liteshield import writable
from liteshield.compiler.digest import canonical, policy_digest
from liteshield.compiler.peer_sockets import with_peer_socket, without_peer_socket
from liteshield.compiler.plan import HostUser, Mount, Plan
from liteshield.compiler.planner import compile_audit, compile_without_digest
from liteshield.compose.hiding import hide_state
from liteshield.errors import LiteShieldError, Origin
from liteshield.images.hiding import with_image_cache_safe
from liteshield.layers import lacks_namespaces
from liteshield.policy.composition import Composition, Metrics, Workload
from liteshield.policy.composition_models import WorkloadPolicy
from liteshield.policy.values import PublishedPort
from liteshield.system.paths import within

if TYPE_CHECKING:
    from liteshield.compose.state import State
    from liteshield.images.mounting import Progress

LIFECYCLE_KEYS = ("job", "replicas", "env_file", "depends_on", "healthcheck", "restart", "stop_signal", "stop_timeout")


@dataclass(frozen=True)
class Definition:
    """All that it takes to run one workload."""

    name: str
    origin: Origin
    keys: WorkloadPolicy
    plan: Plan
    meaning: object
    """Equal for two definitions whose sandboxes are the same, wherever their lines are."""

    @property
    def outward_plan(self) -> Plan:
        """Without the rules that name other workloads."""
        return without_peer_socket(self.plan)

    @property
    def inward_plan(self) -> Plan:
        """With only those rules."""
        outward = self.outward_plan.egress
        return dataclasses.replace(self.plan, egress=tuple(rule for rule in self.plan.egress if rule not in outward))

    @property
    def is_narrower_than_default(self) -> bool:
        """Whether it lacks syscalls that a joined sandbox has."""
        return any(
            (decision.refusal or decision.conditions) and decision.syscall.kind != "blocked"
            for decision in self.plan.decisions
        )

    @functools.cached_property
    def checks_inside(self) -> bool:
        """Whether its check's command runs in its own sandbox, which costs far less than one that joins it.

        The command must be able to do there all that it could beside it, and what it is denied must harm nothing.
        """
        check, plan = self.keys.healthcheck, self.plan
        if not check or not check.command or not all(isinstance(word, str) for word in check.command):
            return False
        is_harmless = plan.on_violation == "errno" and not plan.audit
        return is_harmless and plan.engine != "host" and not self.is_narrower_than_default

    @functools.cached_property
    def held_alone(self) -> list[Mount]:
        """The mounts whose sources no other sandbox can write to meanwhile."""
        writable = (mount for mount in self.plan.mounts if mount.writable and not mount.audited)
        return [mount for mount in writable if mount.exclusive or mount.type == "ext2"]

    def replica_name(self, number: int) -> str:
        return self.name if self.keys.replicas == 1 else f"{self.name}.{number}"

    @property
    def lifecycle(self) -> tuple[object, ...]:
        return tuple(getattr(self.keys, key) for key in LIFECYCLE_KEYS)


def define(composition: Composition, state: "State | None" = None, audit: bool = False) -> dict[str, Definition]:
    """In starting order. Without `state` the plans are for review, and the host is not looked at."""
    if state:
        composition = hide_state(composition, state.path)
        if state.scratch.parent != state.path and lacks_namespaces():
            composition = hide_state(composition, state.scratch)
    peers_directory = state.peers_directory if state else "/"
    definitions = {
        name: _define(each, composition, peers_directory, audit) for name, each in composition.workloads.items()
    }
    for name, definition in definitions.items():
        _check_replicas(definition, composition.workloads[name])
    _check_ports(definitions, composition.metrics)
    _check_taps(definitions)
    _check_exclusive(definitions)
    return _safe_from_writers(definitions, composition, state) if state else definitions


def _safe_from_writers(
    definitions: Mapping[str, Definition], composition: Composition, state: "State"
) -> dict[str, Definition]:
    """Each launch refuses planted links too. Here they are found before anything is started or stopped."""
    writers: dict[str, str] = {}
    paths = [(str(state.path), None), *writable.resolved_by_loader(composition.facts)]
    for name, definition in definitions.items():
        writers |= writable.writers_of(definition.plan, name)
        paths += writable.sources_of(definition.plan)
    writable.refuse_planted_links(paths, writers)
    files = writable.policy_files(composition.facts)

    def safe(definition: Definition) -> Definition:
        plan = writable.with_policy_safe(definition.plan, files)
        plan = dataclasses.replace(plan, writers=tuple(writers.items()))
        return dataclasses.replace(definition, plan=plan, meaning=(definition.meaning, canonical(plan.mounts)))

    return {name: safe(definition) for name, definition in definitions.items()}


def with_images(
    definitions: Mapping[str, Definition], host_user: HostUser | None, progress: "Progress | None" = None
) -> dict[str, Definition]:
    """Unpacks the images. A workload whose image has other files or defaults than before counts as changed."""

    def unpacked(definition: Definition) -> Definition:
        from liteshield.images.mounting import with_cached_images

        plan = dataclasses.replace(with_cached_images(definition.plan, host_user, progress), workload=definition.name)
        if not plan.command:
            message = f"neither the workload {definition.name} nor its image has a command"
            raise LiteShieldError(message, "add one, as in `command: [redis-server]`", definition.origin)
        given = canonical((plan.images, plan.command, plan.environment, plan.workdir, plan.user, plan.users))
        return dataclasses.replace(definition, plan=plan, meaning=(definition.meaning, given))

    def guarded(definition: Definition) -> Definition:
        return dataclasses.replace(definition, plan=with_image_cache_safe(definition.plan))

    # In this order, so that a cache which these images bring into being is hidden too.
    ready = {name: unpacked(each) for name, each in definitions.items() if each.plan.images}
    return {name: ready.get(name) or guarded(each) for name, each in definitions.items()}


def hold_images(definitions: Mapping[str, Definition]) -> None:
    """Keeps them in the cache for a workload that starts later, or again."""
    for image in (image for each in definitions.values() for image in each.plan.images):
        from liteshield.images.eviction import hold

        hold(image.tree or "")


def _define(
    workload: Workload, composition: Composition, peers_directory: str | os.PathLike[str], audit: bool
) -> Definition:
    def attached(compiled: Plan) -> Plan:
        return with_peer_socket(compiled, peers_directory, workload.name, composition.workloads)

    enforced = attached(compile_without_digest(workload.policy))
    plan = attached(compile_audit(workload.policy)) if audit else enforced
    plan = dataclasses.replace(plan, workload=workload.name, digest=_digest(enforced))
    meaning = (plan.digest, plan.command, plan.environment, plan.watches_files)
    return Definition(workload.name, workload.origin, workload.keys, plan, meaning)


def _digest(plan: Plan) -> str:
    """It stays the same as workloads that no rule names come and go."""
    assert plan.peer_socket
    named = {plan.peer_socket.name, *(destination.target for destination, _ in plan.egress)}
    peers = tuple(peer for peer in plan.peer_socket.peers if peer[0] in named)
    return policy_digest(dataclasses.replace(plan, peer_socket=plan.peer_socket._replace(peers=peers)))


def _check_replicas(definition: Definition, workload: Workload) -> None:
    if definition.keys.replicas > 1 and (obstacle := next(_obstacles_to_replicas(definition), None)):
        message = f"{definition.name} cannot have replicas, because {obstacle}"
        hint = "remove `replicas`, or move that part to a workload of its own"
        raise LiteShieldError(message, hint, workload.layer.origin("replicas"))


def _obstacles_to_replicas(definition: Definition) -> Iterator[str]:
    plan = definition.plan
    if definition.keys.job:
        yield "it is a job"
    if plan.tap:
        yield f"only one sandbox can have the tap {plan.tap.name} ({plan.tap.origin})"
    for port, origin in plan.publish:
        if port.protocol == "udp":
            yield f"a client's datagrams to {port.host_endpoint} would not stay with one of them ({origin})"
    for mount in definition.held_alone:
        yield f"only one sandbox can write to {mount.data} ({mount.origin})"


def contend(one: Definition, other: Definition) -> bool:
    """Whether the two cannot run at the same time, for a port, a tap or a source that both want."""
    first, second = one.plan, other.plan
    if first.tap and second.tap and first.tap.name == second.tap.name:
        return True
    if any(clash(port, its) for port, _ in first.host_ports for its, _ in second.host_ports):
        return True
    return any(
        within(mount.data, held.data) or within(held.data, mount.data)
        for holder, rival in ((one, second), (other, first))
        for held in holder.held_alone
        for mount in rival.mounts
        if mount.writes_host or mount.type == "ext2"
    )


def _check_ports(definitions: Mapping[str, Definition], metrics: Metrics | None) -> None:
    taken: defaultdict[int, list[tuple[str, PublishedPort, Origin]]] = defaultdict(list)
    if metrics:
        address, number = metrics.endpoint
        taken[number].append(("`metrics`", PublishedPort(address, number, number), metrics.origin))
    for name, definition in definitions.items():
        for port, origin in definition.plan.host_ports:
            for other, its_port, its_origin in taken[port.host_port]:
                if clash(port, its_port):
                    message = f"{name} publishes {port.host_endpoint}, and {other} has that port ({its_origin})"
                    hint = "choose another host port, or drop inherited ports with `replace: [network.publish]`"
                    raise LiteShieldError(message, hint, origin)
            taken[port.host_port].append((name, port, origin))


def _check_taps(definitions: Mapping[str, Definition]) -> None:
    holders: dict[str, str] = {}
    for name, definition in definitions.items():
        if (tap := definition.plan.tap) and (holder := holders.setdefault(tap.name, name)) != name:
            hint = "give each workload a tap of its own; a bridge can join them"
            raise LiteShieldError(f"{name} and {holder} both name the tap {tap.name}", hint, tap.origin)


def _check_exclusive(definitions: Mapping[str, Definition]) -> None:
    """By the sources' names. The launcher also finds those that only links make the same."""
    writers = [
        (name, mount)
        for name, definition in definitions.items()
        for mount in definition.plan.mounts
        if mount.writes_host and not mount.audited
    ]
    for holder, held in (writer for writer in writers if writer[1].exclusive):
        for name, mount in writers:
            if name != holder and (within(mount.data, held.data) or within(held.data, mount.data)):
                message = f"{name} writes to {mount.data}, and {holder} mounts {held.data} exclusively ({held.origin})"
                raise LiteShieldError(message, "set mode: ro here, or give each a folder of its own", mount.origin)


def clash(one: PublishedPort, other: PublishedPort) -> bool:
    """Whether the two cannot both be bound."""
    first, second = (ipaddress.ip_address(port.host_address) for port in (one, other))
    overlap = first == second or first.is_unspecified or second.is_unspecified
    return (
        (one.host_port, one.protocol) == (other.host_port, other.protocol)
        and first.version == second.version
        and overlap
    )
