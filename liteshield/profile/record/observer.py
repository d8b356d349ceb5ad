"""Follows each task's working directory and descriptors through the events, to learn what its calls referred to.

A tracer's events may be read after the process has ended, so nothing here asks /proc about a call.
"""

import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace

from liteshield.policy.catalogue import catalogue
from liteshield.profile.bytecode import bytecode_cache
from liteshield.profile.interpreters import interpreter_of
from liteshield.profile.record import procfs
from liteshield.profile.record.addresses import SOCKET_TYPE_MASK, Endpoint, parse_address
from liteshield.profile.record.captures import PATH_CALLS, Kind, PathArgument, Use, captures
from liteshield.profile.record.events import Call, Ended, Event, Joined, Spawned
from liteshield.profile.record.files import FileUse
from liteshield.profile.record.host_layout import HostLayout
from liteshield.profile.record.identities import GROUPS_FILE, SWITCHES, USERS_FILE, IdentityUse
from liteshield.profile.record.name_servers import RESOLVER_SETTINGS
from liteshield.profile.record.network import HOSTS_FILE, SYSTEM_LOG, NetworkUse, Socket
from liteshield.profile.record.notes import Notes

_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_CLONE_FS, _CLONE_FILES = 0x200, 0x400
_MOST_INTERPRETERS = 5
_MOST_FILES_READ = 4096
_THROUGH_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/([0-9]{1,9})(/.*)?", re.DOTALL)
_DELETED = " (deleted)"
_TABLES = (HOSTS_FILE, RESOLVER_SETTINGS, USERS_FILE, GROUPS_FILE)


@dataclass
class _Directory:
    path: str | None
    root: str = ""
    """Where absolute paths start after a chroot."""


@dataclass(frozen=True)
class _Context:
    """Tasks share these objects as they share the kernel's. A closed descriptor stays until its number is reused."""

    directory: _Directory
    descriptors: dict[int, str | Socket]


class Observer:
    def __init__(self, layout: HostLayout, notes: Notes, identity: tuple[int, int] | None = None) -> None:
        """`identity` is the UID and GID that the workload starts with, if they are not this process's."""
        uid, gid = identity or (os.geteuid(), os.getegid())
        self.files = FileUse(layout, notes)
        self.network = NetworkUse(notes)
        self.identities = IdentityUse(uid, gid, starts_as_account=uid not in (0, os.geteuid()))
        self.makes_socket_files = False
        self.program_folders: set[str] = set()
        self.programs: set[str] = set()
        self.files_read: dict[str, None] = {}
        """The first ones, in order, with the programs and with those that `base` provides."""
        self.tables_read: set[str] = set()
        """Those of the host's tables of names that it read. A sandbox has its own."""
        self._layout = layout
        self._notes = notes
        self._names = {call.number: call.name for call in catalogue().syscalls.values()}
        self._tasks: dict[int, _Context] = {}
        self._processes: dict[int, _Context] = {}

    def expect(self, pid: int, workdir: str) -> None:
        """Announces a process whose tasks will join. What it inherits, such as its streams, grants nothing."""
        self._processes[pid] = _Context(_Directory(workdir), {})

    def adopt(self, pid: int) -> None:
        """Announces a process that is running already, and counts what it holds as used."""
        context = self._processes[pid] = _context_of(pid)
        if context.directory.path:
            self.files.look(context.directory.path)
        for path, writes in procfs.mapped_files(pid):
            if not path.endswith(_DELETED):
                self._open(path, os.O_RDWR if writes else os.O_RDONLY)
        sockets = procfs.internet_sockets(pid)
        served = {found.local.port for found in sockets.values() if found.listens}
        for fd, target, flags in procfs.descriptors(pid):
            if found := sockets.get(target):
                sock = context.descriptors[fd] = Socket(found.type, found.local)
                if found.listens:
                    self.network.listen(sock)
                elif found.remote.port and found.local.port not in served:
                    self.network.connect(sock, found.remote)
            elif fd > 2 and target.startswith("/") and not target.endswith(_DELETED):
                self._open(target, flags & (os.O_ACCMODE | os.O_PATH))

    def observe(self, event: Event) -> None:
        self.files.tasks.add(event.task)
        if isinstance(event, Joined):
            self._tasks[event.task] = self._processes.get(event.pid) or _context_of(event.pid)
            return
        if isinstance(event, Ended):
            self._tasks.pop(event.task, None)
            return
        # Only a lost event leaves a task unknown. Its absolute paths still count.
        context = self._tasks.get(event.task) or self._tasks.setdefault(event.task, _Context(_Directory(None), {}))
        if isinstance(event, Spawned):
            self._tasks[event.child] = _Context(
                context.directory if event.clone_flags & _CLONE_FS else replace(context.directory),
                context.descriptors if event.clone_flags & _CLONE_FILES else dict(context.descriptors),
            )
        else:
            self._call(context, self._names[event.number], event)

    def _call(self, context: _Context, name: str, call: Call) -> None:
        kind = captures()[call.number].kind
        fd = _signed(call.arguments[0])
        self.identities.observe(name, call)
        if name in SWITCHES:
            return
        if name in PATH_CALLS:
            self._path_call(context, name, call)
        elif kind == Kind.EXEC:
            self._execute(context, os.fsdecode(call.first))
        elif kind == Kind.SOCKET:
            family, socket_type = fd, call.arguments[1] & SOCKET_TYPE_MASK
            context.descriptors[call.result] = Socket(socket_type)
            if family == socket.AF_PACKET or (family != socket.AF_NETLINK and socket_type == socket.SOCK_RAW):
                self._notes.add("the workload opens a raw socket, which is not granted")
        elif kind == Kind.RECEIVE:
            self.network.receive_answer(call.first)
        elif name in ("dup", "dup2", "dup3", "fcntl"):
            if fd in context.descriptors:
                context.descriptors[call.result] = context.descriptors[fd]
            else:
                context.descriptors.pop(call.result, None)
        elif isinstance(sock := context.descriptors.get(fd), Socket):
            address = parse_address(call.first)
            if isinstance(address, str) and not address.startswith("@"):
                address = self._socket_path(context, name, address)
            self._socket_call(sock, name, address)

    def _socket_path(self, context: _Context, name: str, stated: str) -> str:
        """A server's parts know one socket by several names: relative ones, and those after a chroot."""
        path = _absolute(context, _AT_FDCWD, stated)
        self.makes_socket_files |= name == "bind"
        if not path or stated == SYSTEM_LOG:
            return stated
        if name == "bind":
            return self.files.bind(path)
        return SYSTEM_LOG if os.path.realpath(path) == os.path.realpath(SYSTEM_LOG) else os.path.realpath(path)

    def _socket_call(self, sock: Socket, name: str, address: Endpoint | str | None) -> None:
        endpoint = address if isinstance(address, Endpoint) else None
        match name:
            case "listen":
                self.network.listen(sock)
            case "bind" if address:
                self.network.bind(sock, address)
            case "connect" if address:
                self.network.connect(sock, address)
            case "getsockname" if endpoint:
                self.network.learn_own_address(sock, endpoint)
            case _ if name.startswith(("send", "write")):
                self.network.send_datagram(sock, endpoint)

    def _path_call(self, context: _Context, name: str, call: Call) -> None:
        used = []
        for argument, text in zip(PATH_CALLS[name], (call.first, call.second), strict=False):
            directory = _AT_FDCWD if argument.directory is None else _signed(call.arguments[argument.directory])
            path = _absolute(context, directory, os.fsdecode(text))
            if path is None or (bytecode_cache(path) and _changes(name, argument, call.arguments)):
                if argument.use == Use.OPEN:
                    context.descriptors.pop(call.result, None)
            elif call.result < 0 and argument.use == Use.CREATE:
                self.files.ensure_folder(path)
            elif call.result < 0:
                self.files.look(path, argument.follows)
            elif argument.use == Use.OPEN:
                real = self._open(path, _open_flags(name, argument, call.arguments))
                context.descriptors[call.result] = _shortest(path, real)
            else:
                used.append(self._use(context, name, argument, path, call.arguments))
        if len(used) == 2:
            self.files.move(*used)

    def _use(self, context: _Context, name: str, argument: PathArgument, path: str, arguments: Sequence[int]) -> str:
        flags = 0 if argument.at_flags is None else arguments[argument.at_flags]
        follows = argument.follows and not flags & _AT_SYMLINK_NOFOLLOW
        match argument.use:
            case Use.LOOK:
                return self.files.look(path, follows)
            case Use.ENTER:
                real = self.files.look(path)
                context.directory.path = _shortest(path, real)
                return real
            case Use.ENTER_AS_ROOT:
                real = self.files.look(path)
                self.files.roots.add(real)
                context.directory.root = _shortest(path, real).rstrip("/")
                return real
            case Use.LIST:
                self.files.list(path)
                return path
            case Use.WRITE:
                return self.files.write(path, follows)
            case Use.REMOVE:
                real = self.files.change_name(path)
                self.files.guards.remove(real, is_renamed=name.startswith("rename"))
                return real
        if name.startswith("mkdir"):
            real = self.files.make_folder(path, arguments[(argument.path or 0) + 1] & 0o777 == 0o700)
        else:
            real = self.files.change_name(path)
        self.files.guards.write(real)
        return real

    def _open(self, path: str, flags: int) -> str:
        if path in _TABLES:
            self.tables_read.add(path)
        if flags & os.O_PATH:
            return self.files.look(path, follows=not flags & os.O_NOFOLLOW)
        if flags & os.O_CREAT:
            return self.files.open_or_create(path, flags)
        if flags & (os.O_ACCMODE | os.O_TRUNC):
            return self.files.write(path)
        # Opening a folder reads nothing yet. A file that exists is mounted read-only either way.
        return self.files.look(path) if flags & os.O_DIRECTORY or os.path.isdir(path) else self._read(path)

    def _read(self, path: str) -> str:
        real = self.files.read(path)
        if len(self.files_read) < _MOST_FILES_READ and not self._layout.is_synthetic(real):
            self.files_read[real] = None
        return real

    def _execute(self, context: _Context, name: str | None) -> None:
        for depth in range(_MOST_INTERPRETERS):
            path = _absolute(context, _AT_FDCWD, name) if name else None
            if path is None:
                return
            real = self._read(path)
            if depth == 0 and not self._layout.new_within(real):
                self.program_folders.add(os.path.dirname(os.path.normpath(path)))
            if not self._layout.new_within(real):
                self.programs.add(real)
            name = None if self._layout.is_synthetic(real) else next(iter(interpreter_of(real)), None)


def _context_of(pid: int) -> _Context:
    paths = {fd: target for fd, target, _ in procfs.descriptors(pid) if fd > 2 and target.startswith("/")}
    return _Context(_Directory(procfs.link(pid, "cwd")), dict(paths))


def _signed(register: int) -> int:
    return (register + 0x80000000 & 0xFFFFFFFF) - 0x80000000


def _absolute(context: _Context, directory: int, path: str) -> str | None:
    if match := _THROUGH_DESCRIPTOR.fullmatch(path):
        directory, path = int(match[1]), (match[2] or "").lstrip("/")
    if path.startswith("/"):
        return context.directory.root + path
    start = context.directory.path if directory == _AT_FDCWD else context.descriptors.get(directory)
    if not isinstance(start, str):
        return None
    return f"{start}/{path}" if path else start


def _shortest(path: str, real: str) -> str:
    """Keeps the links that a sandbox must show, but does not let `..` make the path ever longer."""
    return real if ".." in path.split("/") else os.path.normpath(path)


def _changes(name: str, argument: PathArgument, arguments: Sequence[int]) -> bool:
    if argument.use == Use.OPEN:
        return bool(_open_flags(name, argument, arguments) & (os.O_ACCMODE | os.O_CREAT | os.O_TRUNC))
    return argument.use in (Use.WRITE, Use.CREATE, Use.REMOVE)


def _open_flags(name: str, argument: PathArgument, arguments: Sequence[int]) -> int:
    if name == "creat":
        return os.O_CREAT | os.O_WRONLY | os.O_TRUNC
    return arguments[(argument.path or 0) + 1] & 0x7FFFFFFF
