"""Decides whether a running sandbox can take another plan, within the filters and mounts that it was launched with."""

from collections.abc import Iterator
from dataclasses import fields, replace

from liteshield.compiler.digest import canonical
from liteshield.compiler.host_interface import GUEST
from liteshield.compiler.launching import managed
from liteshield.compiler.mounts import file_facts
from liteshield.compiler.plan import Filter, Mount, Plan
from liteshield.policy.catalogue import HostRule
from liteshield.policy.destinations import Destination
from liteshield.system.paths import within

# Any other field must stay as it is, so one that is added to the plan takes a restart until it is listed here.
_JUDGED = {
    "mounts",
    "network_mode",
    "egress",
    "peer_socket",
    "decisions",
    "operations",
    "filters",
    "digest",
    "workload",
    "writers",
}
_KEYS = {
    "tap": "network.tap",
    "gateway": "network.http",
    "upstream": "network.upstream",
    "images": "filesystem",
    "plugins": "filesystem",
    "settings": "services",
    "limits": "resources",
    "publish": "network.publish",
    "on_violation": "syscalls.on_violation",
}
# The cache of the host's names is right with inotify and without, so a sandbox goes on as it was launched.
_WATCH_FACTS = {"watches", "watches_strict"}
# Without such a mount, the guest has no file to write to or to flush.
_WRITING_FACTS = {"writable", "writable_host"}


def obstacle(launched: Plan, current: Plan, new: Plan) -> str | None:
    """Why `new` cannot replace `current` without a restart. The running sandbox may find a further reason."""
    if "host" in (launched.engine, new.engine):
        return "the host engine takes no live updates"
    found = (
        *_images(current, new),
        *_fixed_fields(current, new),
        *_mounts(current, new),
        *_network(launched, new),
        *_syscalls(launched, new),
    )
    return found[0] if found else None


def as_applied(launched: Plan, new: Plan) -> Plan:
    """What the services get. The runtime may go on asking for the watches that it was launched with.

    They keep the gateway that they have.
    """
    kept = [operation for operation in launched.operations if operation.needs in _WATCH_FACTS]
    operations = (*(each for each in new.operations if each.needs not in _WATCH_FACTS), *kept)
    return replace(new, operations=operations, gateway=None)


def _images(current: Plan, new: Plan) -> Iterator[str]:
    """This comes first, since another image also brings another command, user or environment."""
    before = {image.path: (image.tag, image.tree) for image in current.images}
    for image in new.images:
        if image.path in before and before[image.path] != (image.tag, image.tree):
            yield f"the image at {image.path} has changed"


def _fixed_fields(current: Plan, new: Plan) -> Iterator[str]:
    for name in (field.name for field in fields(Plan) if field.name not in _JUDGED):
        if canonical(getattr(current, name)) != canonical(getattr(new, name)):
            yield f"`{_KEYS.get(name, name)}` changes"


def _mounts(current: Plan, new: Plan) -> Iterator[str]:
    def kind(mount: Mount) -> object:
        return canonical(mount._replace(writable=False, audited=False))

    before, after = ({mount.path: mount for mount in plan.mounts} for plan in (current, new))
    # A request that waits for a plugin has been checked against the mounts as they were.
    if current.plugins and canonical(current.mounts) != canonical(new.mounts):
        yield "the mounts change beside a plugin"
    for path, mount in before.items():
        if path not in after:
            yield f"the mount at {path} goes"
        elif kind(mount) != kind(after[path]):
            yield f"the mount at {path} changes"
        elif mount.type == "ext2" and after[path].writable != mount.writable:
            yield f"the volume at {path} changes its mode"
        elif after[path].writable and not mount.writable:
            yield f"{path} becomes writable"
    for path in (path for path in after if path not in before):
        if after[path].type != "hidden":
            yield f"{path} is a new mount"
        elif any(within(other, path) for other in (new.workdir, *(each for each in after if each != path))):
            yield f"{path} holds the working directory or other mounts"
        elif any(mount.sockets and within(path, mount.path) for mount in new.mounts):
            yield f"the workload may be connected to a socket in {path}"


def _network(launched: Plan, new: Plan) -> Iterator[str]:
    def ways_out(plan: Plan) -> dict[str, Destination]:
        """The first rule of each kind that takes other host calls."""
        ways: dict[str, Destination] = {}
        for rule, _ in plan.egress:
            end = "another workload" if plan.peer_socket and plan.peer_socket.leads_to(rule) else "the outside"
            ways.setdefault(f"{rule.protocol.upper()} to {end}", rule)
        return ways

    def hosts_ports(plan: Plan) -> set[int]:
        return {rule.first_port for rule, _ in plan.egress if rule.is_on_own_loopback}

    if hosts_ports(launched) != hosts_ports(new):
        yield "the host's ports on its loopback change"
    if launched.link != new.link or (launched.network_mode == "switch") != (new.network_mode == "switch"):
        yield "`network.mode` changes"
    peers_directory = [plan.peer_socket and plan.peer_socket._replace(peers=()) for plan in (launched, new)]
    if peers_directory[0] != peers_directory[1]:
        yield "its peer socket changes"
    for way, rule in ways_out(new).items():
        if not new.audit and way not in ways_out(launched):
            yield f"{rule} is its first rule for {way}"


def _required_rules(plan: Plan, process: Filter) -> set[HostRule]:
    """All but those that only the cache's watches use."""
    served = [operation for operation in plan.operations if operation.service == process.process]
    for_watches = {name for operation in served if operation.needs in _WATCH_FACTS for name in operation.host}
    for_watches -= {name for operation in served if operation.needs not in _WATCH_FACTS for name in operation.host}
    return {
        rule
        for rule in process.rules
        if rule.needs not in _WATCH_FACTS and (rule.always or rule.name not in for_watches)
    }


def _syscalls(launched: Plan, new: Plan) -> Iterator[str]:
    installed = {process.process: set(process.rules) for process in managed(launched).filters}
    harmless = _WATCH_FACTS | (_WRITING_FACTS - file_facts(new.mounts, has_users=False, is_managed=True))
    for process in managed(new).filters:
        rules = installed.get(process.process, set())
        if lacking := {rule.call for rule in _required_rules(new, process) - rules}:
            yield f"the {process.process} filter lacks {', '.join(sorted(lacking))}"
        # Services refuse a request whatever their filters allow. Only its filter holds the guest back.
        surplus = {rule.call for rule in rules - set(process.rules) if rule.needs not in harmless}
        if surplus and process.process == GUEST:
            yield f"only a new filter can take {', '.join(sorted(surplus))} from the guest"

    def conditions(plan: Plan) -> list[object]:
        return [(check.effect, check.entry) for decision in plan.decisions for check in decision.conditions]

    if conditions(launched) != conditions(new):
        yield "conditions on syscall arguments change"
