"""Assembles the policy from what an observer learnt."""

from collections.abc import Iterable
from typing import Any

from liteshield.policy.catalogue import catalogue
from liteshield.policy.command import with_gaps
from liteshield.policy.destinations import parse_destination
from liteshield.policy.merging import MergedPolicy
from liteshield.profile.record.environment import choose_environment
from liteshield.profile.record.host_layout import HostLayout
from liteshield.profile.record.launch import Launch
from liteshield.profile.record.mounts import draft_mounts
from liteshield.profile.record.network import SYSTEM_LOG
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.observer import Observer
from liteshield.profile.record.secrets import StatedCommand, state_variables
from liteshield.profile.record.syscalls import choose_syscalls


def draft_policy(
    observer: Observer,
    syscalls: Iterable[int],
    command: StatedCommand | None,
    launch: Launch,
    layout: HostLayout,
    exact: bool,
    notes: Notes,
    earlier: MergedPolicy | None,
) -> dict[str, Any]:
    """Plain data in the shape of a policy file."""
    words = list(map(with_gaps, command.words)) if command else []
    publish, allow = observer.network.publish(), observer.network.allow(words)
    # In a sandbox, binding a Unix socket to a path is a request to make a node.
    implied = [catalogue().syscalls["mknodat"].number] if observer.makes_socket_files else []
    if launch.executes_itself and not exact:
        implied.append(catalogue().syscalls["execve"].number)
    looks_up_names = any(parse_destination(rule).kind != "cidr" for rule in allow)
    secrets = command.secrets if command else {}
    variables = choose_environment(launch, observer, words, layout, notes)
    environment, secret_variables = state_variables(variables, secrets, notes, earlier)
    servers = observer.programs if observer.network.serves else ()
    mounts = draft_mounts(observer.files, layout, notes, launch.workdir, words, servers)
    if observer.network.uses_system_log:
        mounts.insert(0, {"path": SYSTEM_LOG, "type": "host", "source": SYSTEM_LOG, "optional": True, "sockets": True})
    return {
        "extends": ["base"],
        "command": command and command.words,
        "workdir": launch.workdir,
        **observer.identities.keys(observer.files.needs, notes),
        **({"user": launch.account.user} if launch.account and launch.account.uid else {}),
        "environment": environment,
        "secrets": secrets | secret_variables,
        "syscalls": {"allow": choose_syscalls([*syscalls, *implied], exact, looks_up_names, notes)},
        "filesystem": mounts,
        "network": {"mode": "proxy", "publish": publish, "allow": allow} if publish or allow else None,
    }
