"""What the table says about a service: the shell commands by which it is set up, used and looked after.

A command succeeds once the service has done what it stands for. $MAINPID is the recorder or the sandbox, and the
working directory is one that the service does not use.
"""

import signal
from collections.abc import Mapping
from dataclasses import dataclass, field

HANG_UP = "kill -HUP $MAINPID"
NEIGHBOUR = "192.0.2.10"
"""Stands for another machine. It is an address of the trial's own network namespace, which has no way out."""


@dataclass(frozen=True)
class Lacks:
    """The service has no such thing, so there is nothing to try."""

    reason: str


@dataclass(frozen=True)
class Change:
    edit: str
    reload: str | Lacks
    """A service without one takes the change at its next start."""
    has_taken_effect: str


@dataclass(frozen=True)
class LogFile:
    file: str
    rotate: str
    """Leaves what $LOG holds in $LOG.1."""
    write: str


@dataclass(frozen=True)
class SystemLog:
    """It has no log file, and sends its lines to /dev/log."""

    write: str
    line: str


@dataclass(frozen=True)
class Output:
    """It has no log file, and prints its lines for the journal."""

    write: str
    line: str


@dataclass(frozen=True)
class Data:
    store: str
    find: str


@dataclass(frozen=True)
class Service:
    unit: str
    serves: str
    change: Change | Lacks
    log: LogFile | SystemLog | Output | Lacks
    data: Data | Lacks
    folders: tuple[str, ...] = ()
    """What its package has in /var and /srv. The trial works on copies, and hides the rest."""
    tmpfiles: str = ""
    """The file of tmpfiles.d that each boot applies."""
    files: Mapping[str, str] = field(default_factory=dict)
    """With `configure`, what a package needs that serves nothing as it is installed, or that would ask the internet."""
    configure: str = ":"
    neighbour: str = ""
    """A server that it is a client of, which runs outside the sandbox throughout."""
    stop: signal.Signals = signal.SIGTERM
    """What its unit's ExecStop= sends."""


def renamed(reopen: str) -> str:
    return f'mv "$LOG" "$LOG.1"; {reopen}'


def renamed_and_made(reopen: str) -> str:
    """As logrotate's `create` does, which Debian sets. A log that lies directly in /var/log needs it."""
    return renamed(f'install -m 640 /dev/null "$LOG"; {reopen}')


TRUNCATED = 'cp "$LOG" "$LOG.1"; : >"$LOG"'
"""For a service that never reopens its log, as logrotate's `copytruncate` does."""
ADD_USER = "useradd --create-home --shell /bin/sh --password '*' trial"


def http(path: str, port: int = 80) -> str:
    return f"curl -sSf -m 20 'http://127.0.0.1:{port}{path}'"


def say(port: int, *lines: str) -> str:
    """Talks to a server whose protocol is lines of text. The last must make it hang up."""
    text = "".join(f"{line}\\r\\n" for line in lines)
    return f"printf '{text}' | curl -s -m 20 telnet://127.0.0.1:{port}"
