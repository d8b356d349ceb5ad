"""Starts a service as its systemd unit would: its command, user, variables and folders.

Drop-ins apply, and systemd need not be running. Of the ambient capabilities only CAP_NET_BIND_SERVICE is given, and
only to the recording. Bind paths become mounts of the policy, and the recording runs without them. A server whose
ExecReload= sends SIGUSR2 reloads by executing itself, so `--syscalls groups` allows it execve. The unit's own
confinement is not applied, since `profile import` translates that.
"""

import contextlib
import grp
import os
import pwd
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from liteshield.errors import LiteShieldError, failing_as, quoted
from liteshield.policy.values import parse_umask
from liteshield.profile.formats.systemd_expansion import unknown_specifiers, with_specifiers, with_variables
from liteshield.profile.formats.systemd_syntax import Service, Setting
from liteshield.profile.record.forking import staying_with_daemon
from liteshield.profile.record.launch import LOW_PORTS, Account, Bind, Launch
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.ordinary_life import is_foreign
from liteshield.profile.record.unit_files import load_service, read_variables

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_FOLDERS = {"Runtime": "/run", "State": "/var/lib", "Cache": "/var/cache", "Logs": "/var/log", "Configuration": "/etc"}
_NOT_APPLIED = (
    *("ExecCondition", "ExecStartPost", "ExecStopPost", "RootDirectory", "RootImage", "Sockets"),
    *("LoadCredential", "SetCredential"),
)


class _Command(NamedTuple):
    words: list[str]
    may_fail: bool
    is_privileged: bool


def prepare_unit(unit: str, command: Sequence[str], stated: Mapping[str, str], notes: Notes) -> Launch:
    """Makes the unit's folders and runs its ExecStartPre=. A `command` replaces its ExecStart=."""
    service = load_service(unit)
    pid_file = os.path.join("/run", name.removeprefix("/var/run/")) if (name := _last(service, "PIDFile")) else None
    _refuse_if_running(unit, pid_file)
    capabilities = {word.upper() for word in _words(service, "AmbientCapabilities")}
    account = _account(service, LOW_PORTS in capabilities)
    folders = {kind: list(_folders(service, kind)) for kind in _FOLDERS}
    variables = {f"{kind.upper()}_DIRECTORY": ":".join(paths) for kind, paths in folders.items() if paths}
    variables |= {**_variables(service), **stated}
    environment = {"PATH": _PATH, **_login_variables(account), **variables}
    main = _Command(list(command), False, False) if command else _main_command(unit, service, environment, pid_file)
    launch = Launch(
        main.words,
        environment,
        _workdir(service, environment),
        frozenset(variables),
        None if main.is_privileged else account,
        (*(path for kind, paths in folders.items() if kind != "Configuration" for path in paths), *_writable(service)),
        is_service=True,
        executes_itself=any("USR2" in each.value for each in service.take("ExecReload")),
        unit=os.path.basename(unit),
        umask=_umask(service),
        binds=tuple(_binds(service)),
    )
    preparations = [_command(service, setting, environment) for setting in service.take("ExecStartPre")]
    for kind, paths in folders.items():
        mode = _last(service, f"{kind}DirectoryMode") or "755"
        for path in paths:
            _make_folder(path, mode, None if kind == "Configuration" else account)
    prepares_as_root = bool(service.take_enabled("PermissionsStartOnly"))
    for each in preparations:
        _prepare(each, launch, None if each.is_privileged or prepares_as_root else account)
    _say_what_is_left(service, bool(preparations), capabilities - {LOW_PORTS}, notes)
    if launch.binds:
        notes.remark(f"only the policy, and not the recording, has the unit's {launch.binds[0].path}")
    return launch


def _say_what_is_left(service: Service, has_prepared: bool, capabilities: set[str], notes: Notes) -> None:
    if has_prepared:
        notes.remark("the unit's ExecStartPre= ran before the recording, and the policy does not repeat it")
    if left := [*(f"{key}=" for key in _NOT_APPLIED if service.take(key)), *sorted(capabilities)]:
        notes.remark(f"neither the recording nor the policy applies the unit's {', '.join(left)}")


def _expanded(service: Service, setting: Setting, word: str) -> str:
    if unknown := unknown_specifiers(word, service.specifiers):
        hint = "write its value in a copy of the unit, and give that file's path"
        raise LiteShieldError(f"only systemd can fill in {unknown[0]}", hint, setting.origin)
    return with_specifiers(word, service.specifiers)


def _last(service: Service, key: str) -> str:
    return next((_expanded(service, each, each.value) for each in reversed(service.take(key))), "")


def _words(service: Service, key: str) -> list[str]:
    return [_expanded(service, each, word) for each in service.take(key) for word in each.words()]


def _refuse_if_running(unit: str, pid_file: str | None) -> None:
    with contextlib.suppress(OSError, ValueError):
        if pid_file and os.path.exists(f"/proc/{(pid := int(Path(pid_file).read_text()))}"):
            message = f"{unit} is running already: {pid_file} names process {pid}"
            raise LiteShieldError(message, "stop it first, or record that process with --pid")


def _account(service: Service, binds_low_ports: bool) -> Account | None:
    user, group = _last(service, "User"), _last(service, "Group")
    if not user and not group and not service.take_enabled("DynamicUser"):
        return None
    hint = "create it, or name another in a drop-in: DynamicUser= makes one only under systemd"
    try:
        entry = pwd.getpwuid(int(user or 0)) if user.isdecimal() or (group and not user) else pwd.getpwnam(user)
        gid = _group_id(group) if group else entry.pw_gid
        groups = (*os.getgrouplist(entry.pw_name, gid), *map(_group_id, _words(service, "SupplementaryGroups")))
    except KeyError:
        raise LiteShieldError(f"the unit's user {quoted(user)} or one of its groups does not exist", hint) from None
    if os.geteuid() not in (0, entry.pw_uid):
        raise LiteShieldError(f"the unit runs as {entry.pw_name}, which only root can switch to", "use sudo")
    stated = entry.pw_name if gid == entry.pw_gid else f"{entry.pw_uid}:{gid}"
    return Account(stated, entry.pw_uid, gid, groups, binds_low_ports)


def _group_id(name: str) -> int:
    return int(name) if name.isdecimal() else grp.getgrnam(name).gr_gid


def _login_variables(account: Account | None) -> dict[str, str]:
    if not account:
        return {}
    entry = pwd.getpwuid(account.uid)
    return {"HOME": entry.pw_dir, "USER": entry.pw_name, "LOGNAME": entry.pw_name, "SHELL": entry.pw_shell}


def _variables(service: Service) -> dict[str, str]:
    assignments = (word.partition("=") for word in _words(service, "Environment"))
    variables = {name: value for name, equals, value in assignments if name and equals}
    for setting in service.take("EnvironmentFile"):
        variables |= read_variables(_expanded(service, setting, setting.value))
    return variables


def _workdir(service: Service, environment: Mapping[str, str]) -> str:
    stated = _last(service, "WorkingDirectory")
    folder = stated.removeprefix("-") or "/"
    folder = environment.get("HOME", "/root") if folder == "~" else folder
    return "/" if stated.startswith("-") and not os.path.isdir(folder) else os.path.realpath(folder)


def _folders(service: Service, kind: str) -> Iterator[str]:
    for word in _words(service, f"{kind}Directory"):
        name = word.partition(":")[0].rstrip("/")
        if {"", ".", ".."} & set(name.split("/")):
            raise LiteShieldError(f"{kind}Directory= holds {quoted(word)}", f"name a folder beneath {_FOLDERS[kind]}")
        yield f"{_FOLDERS[kind]}/{name}"


def _umask(service: Service) -> str | None:
    text = _last(service, "UMask")
    try:
        return parse_umask(text.zfill(3)) if text else None
    except ValueError:
        raise LiteShieldError(f"UMask= holds {quoted(text)}", "write it in octal, as in 0027") from None


def _writable(service: Service) -> Iterator[str]:
    """The folders in which the unit expects its service to write, unless that would endanger the host."""
    for word in (*_words(service, "ReadWritePaths"), *_words(service, "ReadWriteDirectories")):
        path = word.lstrip("-+")
        if os.path.isabs(path) and os.path.isdir(path) and not is_foreign(real := os.path.realpath(path)):
            yield real


def _binds(service: Service) -> Iterator[Bind]:
    for key, is_writable in (("BindReadOnlyPaths", False), ("BindPaths", True)):
        for word in _words(service, key):
            source, _, rest = word.removeprefix("-").partition(":")
            path = rest.partition(":")[0] or source
            if not os.path.isabs(source) or not os.path.isabs(path):
                raise LiteShieldError(f"{key}= holds {quoted(word)}", "write absolute paths, as SOURCE or SOURCE:PATH")
            if path != source:
                yield Bind(os.path.normpath(source), os.path.normpath(path), is_writable)


def _make_folder(path: str, mode: str, owner: Account | None) -> None:
    if not set(mode) <= set("01234567") or len(mode) > 5:
        raise LiteShieldError(f"{quoted(mode)} is not a mode for {path}", "write it in octal, as in 0755")
    if os.path.lexists(path):
        return
    with failing_as(f"cannot make the unit's folder {path}", "use sudo"):
        os.makedirs(path, 0o700)
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if owner:
                os.fchown(folder, owner.uid, owner.gid)
            os.fchmod(folder, int(mode, 8))
        finally:
            os.close(folder)


def _command(service: Service, setting: Setting, environment: Mapping[str, str]) -> _Command:
    first, *arguments = (_expanded(service, setting, word) for word in setting.words())
    program = first.lstrip("@-:+!")
    prefixes = first.removesuffix(program)
    if ";" in setting.value.split():
        raise LiteShieldError(f"{setting.key}= holds several commands", "give each a line of its own", setting.origin)
    if "@" in prefixes:
        arguments = arguments[1:]  # The name by which the program would know itself.
    if ":" not in prefixes:
        arguments = list(with_variables(arguments, environment, []))
    return _Command([program, *arguments], "-" in prefixes, "+" in prefixes or "!" in prefixes)


def _main_command(unit: str, service: Service, environment: Mapping[str, str], pid_file: str | None) -> _Command:
    hint = "after `--`, give the command that runs the service in the foreground"
    settings = service.take("ExecStart")
    if len(settings) != 1:
        raise LiteShieldError(f"{unit} has {len(settings)} ExecStart= commands, and a policy has one", hint)
    command = _command(service, settings[0], environment)
    if _last(service, "Type") != "forking":
        return command
    return command._replace(words=staying_with_daemon(command.words, pid_file))


def _prepare(command: _Command, launch: Launch, account: Account | None) -> None:
    """Standard output may be where the policy goes, so the command's goes to standard error."""
    try:
        status = subprocess.call(
            command.words, stdout=2, cwd=launch.workdir, env=launch.environment, preexec_fn=account and account.assume
        )
    except OSError as error:
        problem = f"cannot be run: {error.strerror}"
    else:
        problem = f"ended with status {status}" if status else ""
    if problem and not command.may_fail:
        raise LiteShieldError(f"the unit's ExecStartPre={command.words[0]} {problem}", "make the service start first")
