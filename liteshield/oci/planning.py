"""Compiles a bundle and its policy into the plans of the container's processes."""

import os
import re
import socket
from dataclasses import dataclass, replace
from pathlib import Path

from liteshield.compiler.covering import cover
from liteshield.compiler.launching import CGROUP_LIMITS
from liteshield.compiler.plan import Container, Plan
from liteshield.compiler.planner import compile_policy
from liteshield.errors import LiteShieldError, Origin, quoted
from liteshield.oci import limits
from liteshield.oci.config import ORIGIN, Config, Process, refusal
from liteshield.oci.identity import Identity, ImageUsers, identity_of, read_users
from liteshield.oci.mounts import Layout, Mounts, Source, lay_out, policy_mount
from liteshield.oci.namespaces import check_namespaces
from liteshield.oci.policies import choose_policy
from liteshield.oci.staging import staged_path
from liteshield.oci.syscalls import within_profile
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.mount_models import AnyMount
from liteshield.system.paths import normal, within

# The engines' own profiles. They forbid mounting, tracing others, and writing to /proc and /sys, as every sandbox does.
_DEFAULT_APPARMOR = (
    r"|unconfined|containers-default-[0-9.]+(-dev|-apparmor[0-9]+)?"
    r"|cri-containerd\.apparmor\.d|(crio|docker|nerdctl)-default"
)


@dataclass(frozen=True)
class Design:
    """All that is known of a container before anything is made."""

    name: str
    config: Config
    layout: Layout
    policy: MergedPolicy
    """With the bundle's mounts and seccomp profile."""
    ceilings: dict[str, float]
    """The policy's limits that the container's cgroup enforces."""
    users: ImageUsers


def design_container(name: str, config: Config, bundle: Path, policies: str) -> Design:
    check_namespaces(config)
    layout = lay_out(config, bundle)
    if not os.path.isdir(root := layout.sources[0].host_path):
        raise LiteShieldError(f"root.path is {root}, which is not a folder")
    policy = within_profile(choose_policy(config.annotations, policies), config.linux.seccomp)
    ceilings = {key: amount for key, (amount, _) in policy.resources.items() if key in CGROUP_LIMITS}
    policy = replace(
        policy,
        filesystem=_filesystem(config, layout, policy),
        resources={key: entry for key, entry in policy.resources.items() if key not in CGROUP_LIMITS},
    )
    return Design(name, config, layout, policy, ceilings, read_users(root))


def _filesystem(config: Config, layout: Layout, policy: MergedPolicy) -> Mounts:
    mounts = layout.emulated | dict(map(_host_mount, layout.sources))
    masks = (
        policy_mount({"path": normal(path), "type": "hidden"}, Origin.named("linux.maskedPaths"))
        for path in config.linux.masked_paths
    )
    for path, entry in (*policy.filesystem.items(), *masks):
        mounts = {at: each for at, each in mounts.items() if not within(at, path)} | {path: entry}
    return mounts


def _host_mount(source: Source) -> tuple[str, tuple[AnyMount, Origin]]:
    """A tmpfs has no source until it is staged."""
    is_volume = bool(source.host_path) and source.path != "/"
    return policy_mount(
        {
            "path": source.path,
            "type": "host",
            "source": source.host_path or os.devnull,
            "mode": "rw" if source.writable else "ro",
            "sockets": "true" if is_volume and not os.path.isfile(source.host_path) else "false",
        },
        source.origin,
    )


def plan_process(design: Design, process: Process) -> tuple[Plan, Identity]:
    """The plan still names its sources as the host does, and has no peer socket."""
    if not re.fullmatch(_DEFAULT_APPARMOR, process.apparmor_profile):
        raise refusal("process.apparmorProfile", f"it is {quoted(process.apparmor_profile)}")
    limits.inherited_limits(process.rlimits)
    identity, policy = identity_of(process, design.config.linux), design.policy
    resources = dict(policy.resources)
    if (files := limits.open_files(process.rlimits)) and files <= resources.get("nofile", (files,))[0]:
        resources["nofile"] = files, Origin.named("process.rlimits")
    stated = dict(entry.split("=", 1) for entry in process.env)
    plan = compile_policy(
        replace(
            policy,
            command=process.args,
            workdir=normal(process.cwd),
            environment={"HOME": design.users.homes.get(process.user.uid, "/"), **policy.environment, **stated},
            resources=resources,
            user=identity.shown,
            user_origin=ORIGIN,
            users=dict.fromkeys(design.users.pairs if identity.may_switch else (), Origin.named("the image")),
        )
    )
    host_user = identity.host if os.geteuid() == 0 and identity.host.uid != 0 else None
    container = Container(identity.file_capabilities)
    return replace(plan, workload=design.name, host_user=host_user, container=container), identity


def covering(plan: Plan, policies: str, states: str) -> Plan:
    """A container that could write to these would choose what the next one gets."""
    return cover(cover(plan, policies, "the directory of policies"), states, "the runtime's state")


def staged(design: Design, plan: Plan) -> Plan:
    """The plan for a process that is in the container's namespaces."""
    sources = {source.path: staged_path(index) for index, source in enumerate(design.layout.sources)}
    mounts = tuple(each._replace(data=sources[each.path]) if each.type == "host" else each for each in plan.mounts)
    return replace(plan, mounts=mounts, hostname=design.config.hostname or socket.gethostname())
