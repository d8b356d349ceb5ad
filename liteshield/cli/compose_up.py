"""`compose up`: starts a supervisor, or finds one there, and shows what it does."""

import signal
import sys
import time

from liteshield.cli.compose_logs import LogPrinter
from liteshield.cli.compose_target import Target, absolute
from liteshield.cli.compose_text import Progress, showing_evidence
from liteshield.cli.unpacking import showing_progress
from liteshield.compose.daemon import start_supervisor
from liteshield.compose.definition import define, with_images
from liteshield.compose.notify import notify
from liteshield.compose.settings import Settings
from liteshield.errors import LiteShieldError
from liteshield.host_user import find_host_user
from liteshield.launcher_exec import caller_environment
from liteshield.manager.client import Connection
from liteshield.manager.protocol import Message, WorkloadError

# Between taking the lock and listening, a new supervisor checks the host.
_PATIENCE = 60.0
_PAUSE = 0.05
_STOP_MARGIN = 30.0


def bring_up(target: Target, detach: bool, audit: bool, events: str | None, host_user: str | None) -> int:
    composition = target.composition
    definitions = define(composition, target.state, audit)
    user = None if host_user is None else find_host_user(host_user)
    with showing_progress() as progress:
        definitions = with_images(definitions, user, progress)
    environment = caller_environment()
    settings = Settings(
        composition.name,
        target.state,
        environment,
        audit,
        events and absolute(events),
        user,
        target.folder,
        composition.metrics,
    )
    names = [each.replica_name(each.keys.replicas) for each in definitions.values()]
    deadline = time.monotonic() + _PATIENCE
    with showing_evidence():
        while time.monotonic() < deadline:
            if connection := start_supervisor(definitions, settings, attached=not detach):
                return _Owner(connection, composition.name, names, detach).attend()
            if connection := target.state.ask("up", file=target.absolute_file, options=settings.options):
                if connection.result():
                    print(f"{composition.name} is already up", file=sys.stderr)
                    return 0
                deadline = time.monotonic() + _PATIENCE
            time.sleep(_PAUSE)
    message = f"{target.state.path} is locked, and no supervisor answers there"
    raise LiteShieldError(message, "end the process that holds it, or name another directory with --state-dir")


class _Owner:
    """The `up` that started the supervisor. Interrupting it takes the composition down."""

    def __init__(self, connection: Connection, name: str, workloads: list[str], detach: bool) -> None:
        self._connection = connection
        self._name = name
        self._detach = detach
        self._progress = Progress()
        self._printer = LogPrinter(workloads, write=self._progress.write_output)
        self._interruption = 0
        self._failed: dict[str, bool] = {}

    def attend(self) -> int:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN or number != signal.SIGHUP:
                signal.signal(number, self._interrupt)
        try:
            with self._progress:
                for notice in self._connection.notices():
                    self._take(notice)
        except LiteShieldError as error:
            if not self._interruption or isinstance(error, WorkloadError):
                raise
            return 128 + self._interruption
        return 1 if not self._detach and any(self._failed.values()) else 0

    def _interrupt(self, number: int, _frame: object) -> None:
        # Only a person's second Ctrl-C means "at once": a closing terminal may send several signals.
        if not self._interruption or number == signal.SIGINT:
            self._connection.send({"kind": "stop"})
        if not self._interruption:
            notify("STOPPING=1")
        self._interruption = number

    def _take(self, notice: Message) -> None:
        if notice["kind"] == "ready":
            self._progress.conclude(f"{self._name} is up")
            if not self._detach:
                notify("READY=1", "STATUS=All workloads became healthy")
        elif notice["kind"] == "status":
            status = notice["status"]
            if status["state"] == "stopping":
                notify(f"EXTEND_TIMEOUT_USEC={int((status['stop_timeout'] + _STOP_MARGIN) * 1e6)}")
            self._progress.update(status)
            self._failed[status["name"]] = status["exit_code"] != 0 and not status["stopped"]
        else:
            self._printer.take(notice)
