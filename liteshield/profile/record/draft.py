"""Assembles the policy from what an observer learnt."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from liteshield.errors import quoted
from liteshield.policy.catalogue import catalogue
from liteshield.policy.command import with_gaps
from liteshield.policy.destinations import parse_destination
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.values import is_hostname
from liteshield.profile.record.accepted import accepted_findings
from liteshield.profile.record.environment import choose_environment
from liteshield.profile.record.hashes import PASSWORD_HASHES, without_hashes
from liteshield.profile.record.host_layout import HostLayout
from liteshield.profile.record.identities import GROUPS_FILE, USERS_FILE, LookedUp, groups_of_files, named_in
from liteshield.profile.record.launch import Bind, Launch
from liteshield.profile.record.mentions import mentioned
from liteshield.profile.record.mounts import Mount, draft_mounts
from liteshield.profile.record.name_servers import RESOLVER_SETTINGS, forwards_to_hosts, name_server_rules
from liteshield.profile.record.network import HOSTS_FILE, SYSTEM_LOG
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.observer import Observer
from liteshield.profile.record.ordinary_life import Server
from liteshield.profile.record.secrets import StatedCommand, state_variables
from liteshield.profile.record.syscalls import choose_syscalls
from liteshield.system.paths import within

_MOST_NAMES = 256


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
    network = observer.network
    network.conclude()
    find = functools.partial(mentioned, command=words, files=observer.files_read)
    publish, allow = network.publish(), network.allow(words, HOSTS_FILE in observer.tables_read)
    allow = sorted({*allow, *name_server_rules(network.name_servers, network.is_name_server, find, notes)})
    # In a sandbox, binding a Unix socket to a path is a request to make a node.
    implied = [catalogue().syscalls["mknodat"].number] if observer.makes_socket_files else []
    if launch.executes_itself and not exact:
        implied.append(catalogue().syscalls["execve"].number)
    looks_up_names = any(parse_destination(rule).kind != "cidr" for rule in allow)
    secrets = command.secrets if command else {}
    variables = choose_environment(launch, observer, words, layout, notes)
    environment, secret_variables = state_variables(variables, secrets, notes, earlier)
    server = _server(observer, launch) if network.serves else None
    used = draft_mounts(observer.files, layout, notes, launch.workdir, words, server)
    further = {mount["path"]: mount for mount in _further_mounts(observer, launch)}
    mounts = [*further.values(), *(without_hashes(each, server, notes) for each in used if each["path"] not in further)]
    looked_up = _looked_up(observer, layout, mounts, find) if server else LookedUp((), ())
    return {
        "extends": ["base"],
        "command": command and command.words,
        "workdir": launch.workdir,
        "umask": launch.umask,
        "hostname": _hostname(notes) if server and observer.files.depends_on_hostname else None,
        **observer.identities.keys(observer.files.needs, looked_up, notes),
        **({"user": launch.account.user} if launch.account and launch.account.uid else {}),
        "environment": environment,
        "secrets": secrets | secret_variables,
        "syscalls": {"allow": choose_syscalls([*syscalls, *implied], exact, looks_up_names, notes)},
        "filesystem": mounts,
        "network": {"mode": "proxy", "publish": publish, "allow": allow} if publish or allow else None,
        "lint": server and {"ignore": list(accepted_findings(mounts, observer.files_read, server, notes))},
    }


def _server(observer: Observer, launch: Launch) -> Server:
    unit = launch.unit.removesuffix(".service")
    return Server(observer.programs, unit, observer.identities.accounts(), observer.network.is_log_server)


def _looked_up(
    observer: Observer, layout: HostLayout, mounts: Iterable[Mount], find: Callable[[set[str]], set[str]]
) -> LookedUp:
    settings = (path for path in observer.files_read if within(path, "/etc") and not layout.provider(path))
    users, groups = named_in(path for path in settings if path not in PASSWORD_HASHES)
    return LookedUp(
        users if USERS_FILE in observer.tables_read else (),
        {*groups, *groups_of_files(_own_files(mounts), find)} if GROUPS_FILE in observer.tables_read else (),
    )


def _hostname(notes: Notes) -> str | None:
    name = os.uname().nodename
    if is_hostname(name):
        return name
    message = f"the workload names files after the host, and a policy's `hostname` cannot be {quoted(name)}"
    notes.add_lasting(message, "give the server a name in its own settings, or the replay will not find them")
    return None


def _further_mounts(observer: Observer, launch: Launch) -> Iterator[Mount]:
    """Those for no file that the workload was seen to use."""
    network = observer.network
    binds = list(launch.binds)
    if network.uses_system_log and SYSTEM_LOG not in network.own_unix_names:
        binds.insert(0, Bind(SYSTEM_LOG, SYSTEM_LOG, False))
    if network.is_name_server and RESOLVER_SETTINGS in observer.tables_read and forwards_to_hosts(network.name_servers):
        binds.append(Bind(RESOLVER_SETTINGS, RESOLVER_SETTINGS, False))
    if network.is_name_server and HOSTS_FILE in observer.tables_read:
        binds.append(Bind(HOSTS_FILE, HOSTS_FILE, False))
    for source, path, is_writable in binds:
        mount: Mount = {"path": path, "type": "host", "source": source, "mode": "rw" if is_writable else "ro"}
        yield mount | ({"optional": True, "sockets": True} if source == SYSTEM_LOG else {})


def _own_files(mounts: Iterable[Mount]) -> Iterator[str]:
    """The writable folders, and what lies directly in them."""
    for source in (mount["source"] for mount in mounts if mount.get("mode") == "rw"):
        yield source
        with contextlib.suppress(OSError):
            yield from (os.path.join(source, name) for name in os.listdir(source)[:_MOST_NAMES])
