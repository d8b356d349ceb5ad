"""Imports a systemd service unit. A setting that is neither translated nor known to be harmless is called wider."""

import ipaddress
import os
import re

from liteshield.errors import LiteShieldError
from liteshield.profile.formats.documents import choose
from liteshield.profile.formats.draft import Draft
from liteshield.profile.formats.systemd_expansion import (
    SYSTEM_FOLDERS,
    name_specifiers,
    unknown_specifiers,
    with_specifiers,
    with_variables,
)
from liteshield.profile.formats.systemd_paths import read_paths
from liteshield.profile.formats.systemd_syntax import Service, Setting, has_placeholder, literal, read_settings
from liteshield.profile.formats.systemd_syscalls import read_syscalls

# Every sandbox has these restrictions.
_ALWAYS_SO = re.compile(
    r"NoNewPrivileges|CapabilityBoundingSet|LockPersonality|RestrictNamespaces|SystemCallArchitectures|RemoveIPC"
    r"|Protect(Kernel(Tunables|Modules|Logs)|ControlGroups|Hostname|Clock|Proc)|Private(Devices|IPC|PIDs|Users|Mounts)"
    r"|DevicePolicy|KeyringMode|SecureBits|MountAPIVFS"
)
_MANAGEMENT = re.compile(
    r"Type|Exec(Start(Pre|Post)|Stop(Post)?|Reload|Condition)|Restart\w*|SuccessExitStatus|Timeout\w*Sec|Kill\w+"
    r"|NotifyAccess|PIDFile|RemainAfterExit|BusName|WatchdogSec|Standard\w+|Syslog\w+|StartLimit\w+|SendSIG\w+"
    r"|OOM\w+|Slice|Sockets|GuessMainPID|IgnoreSIGPIPE|\w+DirectoryPreserve|\w+Accounting|X-.*"
)
_GRANTS = re.compile(r"AmbientCapabilities|DeviceAllow|SupplementaryGroups|(Pass)?Environment(File)?|\w+Credential\w*")
_NETWORKS = {"any": ("0.0.0.0/0", "::/0"), "localhost": ("host",)}


def recognises(text: str) -> bool:
    return re.search(r"(?m)^[ \t]*\[(?:Unit|Service)\][ \t]*$", text) is not None


def read(text: str, draft: Draft, wanted: str | None) -> None:
    choose([""], wanted, draft.origin)
    settings = list(read_settings(text, draft.origin))
    for setting in settings:
        if setting.section != "Service":
            draft.notes.add("skipped", "sections that confine nothing", setting.origin, [f"[{setting.section}]"])
    service = Service(
        [each for each in settings if each.section == "Service"], name_specifiers(draft.origin.file, text)
    )
    if not service.remaining:
        raise LiteShieldError("the unit has no [Service] settings", "give a .service file", draft.origin)
    draft.notes.add("narrower", "of the host's files, only base's and those that the unit names exist", draft.origin)
    if os.path.isdir(f"{draft.origin.file}.d"):
        draft.notes.add("wider", "its drop-ins are not read; import the output of `systemctl cat`", draft.origin)
    _read_environment(service, draft)
    _read_command(service, draft)
    _read_user(service, draft)
    read_syscalls(service, draft)
    read_paths(service, draft)
    _read_network(service, draft)
    for key, (*_, last) in service.remaining.items():
        if _ALWAYS_SO.fullmatch(key):
            draft.notes.add("skipped", "every sandbox is at least as strict as", last.origin, [key])
        elif _MANAGEMENT.fullmatch(key):
            draft.notes.add("skipped", "service management", last.origin, [key])
        elif _GRANTS.fullmatch(key):
            draft.notes.add("narrower", "not granted", last.origin, [key])
        else:
            draft.notes.add("wider", "not translated, so not enforced", last.origin, [key])


def _read_command(service: Service, draft: Draft) -> None:
    for setting in service.take("WorkingDirectory")[-1:]:
        if (folder := literal(setting.value.removeprefix("-"), SYSTEM_FOLDERS | service.specifiers)) is None:
            draft.notes.add("skipped", "WorkingDirectory= is filled in later; set `workdir`", setting.origin)
        elif draft.accepts({"workdir": folder}, setting.origin, "skipped"):
            draft.settings["workdir"] = folder
    settings = service.take("ExecStart")
    for setting in settings[1:]:
        draft.notes.add("skipped", "a policy has one command, so only the first ExecStart= is kept", setting.origin)
    for setting in settings[:1]:
        if (command := _command(setting, service, draft)) is None:
            draft.notes.add(
                "skipped", "ExecStart= is filled in by a build, or is a list; set `command`", setting.origin
            )
        elif draft.accepts({"command": command}, setting.origin, "skipped"):
            draft.settings["command"] = command


def _command(setting: Setting, service: Service, draft: Draft) -> list[str] | None:
    first, *arguments = setting.words()
    # A leading @ is a prefix, unless it opens a placeholder.
    program = first if has_placeholder(first) else first.lstrip("@-:+!|")
    prefixes = first.removesuffix(program)
    words = [program, *arguments["@" in prefixes :]]
    if any(map(has_placeholder, words)) or (";" in setting.value.split() and ";" in words):
        return None
    known = SYSTEM_FOLDERS | service.specifiers
    if unknown := [each for word in words for each in unknown_specifiers(word, known)]:
        draft.notes.add("skipped", "`command` keeps specifiers that you must replace", setting.origin, unknown)
    words = [with_specifiers(word, known) for word in words]
    if ":" in prefixes:
        return words
    unset: list[str] = []
    command = list(with_variables(words, draft.settings.get("environment", {}), unset))
    if unset:
        message = "`command` has nothing in place of variables that Environment= does not set"
        draft.notes.add("skipped", message, setting.origin, unset)
    if "EnvironmentFile" in service.remaining and command != words:
        draft.notes.add("skipped", "EnvironmentFile= is not read, and may change `command`", setting.origin)
    return command


def _read_user(service: Service, draft: Draft) -> None:
    # A dynamic user is in no /etc/passwd, where the launcher would look for it.
    if "User" not in service.remaining or any(each.enabled for each in service.remaining.get("DynamicUser", [])[-1:]):
        return
    for setting in service.take("User")[-1:]:
        if (user := literal(setting.value, service.specifiers)) is None:
            draft.notes.add("wider", "User= is filled in later; set `user`, and use --host-user", setting.origin)
            return
        for group in service.take("Group")[-1:]:
            if user.isdecimal() and group.value.isdecimal():
                user = f"{user}:{group.value}"
            elif group.value != user:
                message = "Group= is not translated, so the user's own applies; write `user` as UID:GID"
                draft.notes.add("wider", message, group.origin)
        if draft.accepts({"user": user}, setting.origin, "wider"):
            draft.settings["user"] = user
            if user not in ("root", "0", "0:0"):
                message = "`user` is only what the workload sees; start it as that user, or with --host-user"
                draft.notes.add("wider", message, setting.origin)


def _read_environment(service: Service, draft: Draft) -> None:
    for setting in service.take("Environment"):
        for word in setting.words():
            name, equals, value = (literal(word, SYSTEM_FOLDERS | service.specifiers) or "").partition("=")
            if not equals:
                message = "variables that are filled in later, or have no value"
                draft.notes.add("skipped", message, setting.origin, [word.partition("=")[0]])
            elif draft.accepts({"environment": {name: value}}, setting.origin, "skipped"):
                draft.settings.setdefault("environment", {})[name] = value


def _read_network(service: Service, draft: Draft) -> None:
    allowed, denied = service.take("IPAddressAllow"), service.take("IPAddressDeny")
    if service.take_enabled("PrivateNetwork"):
        return
    message = "no port is published, and only IPAddressAllow= opens connections, over TCP; add to `network`"
    draft.notes.add("narrower", message, (allowed or denied)[0].origin if allowed or denied else draft.origin)
    destinations = []
    # systemd lets IPAddressAllow= beat IPAddressDeny=, and the policy denies the rest anyway.
    for setting in allowed:
        for word in setting.words():
            for address in _NETWORKS.get(word, (word,)):
                try:
                    network = None if word == "localhost" else ipaddress.ip_network(address, strict=False)
                except ValueError:
                    draft.notes.add("narrower", "addresses that are not translated", setting.origin, [word])
                    continue
                entry = f"[{network}]:*" if network and network.version == 6 else f"{network or 'host'}:*"
                if draft.accepts({"network": {"allow": [entry]}}, setting.origin):
                    destinations.append(entry)
    if destinations:
        draft.settings["network"] = {"mode": "proxy", "allow": destinations}
