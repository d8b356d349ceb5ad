"""`liteshield-oci`. Its command line is runc's, which is what container engines speak.

An engine starts it several times for each container, so it parses with argparse, which loads faster than Click.
"""

import argparse
import contextlib
import datetime
import gc
import json
import os
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from liteshield import standard_streams
from liteshield.errors import LiteShieldError, quoted
from liteshield.oci import lifecycle, pid_holder
from liteshield.oci.console import Delivery
from liteshield.oci.state import SPECIFICATION, State, default_root
from liteshield.system import kernel
from liteshield.system.process import fill_standard_streams

POLICIES = "/etc/liteshield/oci"

_FAILED, _WRONG_USAGE, _RUN_FAILED = 1, 2, 125

_Options = argparse.Namespace


class _UsageError(LiteShieldError):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _UsageError(message, f"see `{self.prog} --help`")


def main() -> int:
    # A command is mostly imports, which make no garbage.
    gc.disable()
    try:
        return _run_command()
    finally:
        # Otherwise Python's exit would search all objects for it.
        gc.freeze()


def _run_command() -> int:
    fill_standard_streams()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    options = _Options(log=None, log_format="text", detach=True)
    try:
        _parser().parse_args(namespace=options)
        return int(options.action(options) or 0)
    except lifecycle.HookWarning as warning:
        _report(options, warning, "warning")
        return 0
    except LiteShieldError as error:
        failure = error
    except OSError as error:
        failure = LiteShieldError(str(error))
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    _report(options, failure, "error")
    if isinstance(failure, _UsageError):
        return _WRONG_USAGE
    # Any other code would look like the workload's own.
    return _FAILED if options.detach else _RUN_FAILED


def _report(options: _Options, error: LiteShieldError, level: str) -> None:
    """Engines show the last message of the log, on one line."""
    print(error.as_text(level), file=sys.stderr)
    entry = {"time": datetime.datetime.now(datetime.UTC).isoformat(), "level": level, "msg": error.as_line()}
    fields = (f"{key}={value if key == 'level' else json.dumps(value)}" for key, value in entry.items())
    if options.log:
        with contextlib.suppress(OSError), open(options.log, "a") as log:
            log.write((json.dumps(entry) if options.log_format == "json" else " ".join(fields)) + "\n")


def _root(options: _Options) -> Path:
    return Path(options.root).absolute() if options.root else default_root()


def _state(options: _Options) -> State:
    return State(_root(options), options.id)


def _delivery(options: _Options) -> Delivery:
    if options.preserve_fds:
        raise LiteShieldError("cannot honour --preserve-fds: a workload gets only its standard streams")
    return Delivery(options.pid_file, options.console_socket, options.detach)


def _create(options: _Options) -> int:
    from liteshield.oci.creation import create

    bundle, policies = Path(options.bundle).absolute(), os.path.abspath(options.policies)
    return create(_state(options), bundle, policies, _delivery(options), options.systemd_cgroup)


def _create_only(options: _Options) -> None:
    _create(options)


def _attend(pid: int) -> int:
    with standard_streams.handed_over():
        return pid_holder.attend(pid)


def _run(options: _Options) -> int:
    if not options.detach:
        kernel.adopt_orphans()
    state, pid = _state(options), _create(options)
    signal.pthread_sigmask(signal.SIG_BLOCK, () if options.detach else pid_holder.RELAYED)
    try:
        lifecycle.start(state)
    except LiteShieldError:
        lifecycle.delete(state, force=True)
        raise
    if options.detach:
        return 0
    code = _attend(pid)
    if not options.keep:
        try:
            lifecycle.delete(state, force=True)
        except lifecycle.HookWarning as warning:
            _report(options, warning, "warning")
    return code


def _read_json(path: str) -> Any:
    try:
        return json.loads(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes())
    except OSError as error:
        raise LiteShieldError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise LiteShieldError(f"{path} is not JSON: {error}") from error


def _changes(options: _Options, words: list[str]) -> dict[str, Any]:
    if not (user := re.fullmatch(r"(?:(?P<uid>[0-9]{1,10})(?::(?P<gid>[0-9]{1,10}))?)?", options.user)):
        raise _UsageError(f"--user is {quoted(options.user)}", "write UID or UID:GID")
    numbers = {key: int(value) for key, value in user.groupdict().items() if value}
    changes = {"args": words, "env": options.env, "terminal": options.tty, "user": numbers}
    return changes | ({"cwd": options.cwd} if options.cwd else {})


def _exec(options: _Options) -> int:
    words = options.command[1:] if options.command[:1] == ["--"] else options.command
    if bool(options.process) == bool(words):
        raise _UsageError("exec takes either a command or --process", "see `liteshield-oci exec --help`")
    if options.process and (options.env or options.cwd or options.user):
        raise _UsageError("--process holds the variables, the directory and the user", "leave their flags out")
    request = {"process": _read_json(options.process)} if options.process else {"changes": _changes(options, words)}
    pid = lifecycle.execute(_state(options), request, _delivery(options))
    return 0 if options.detach else _attend(pid)


def _show_state(options: _Options) -> None:
    state = _state(options)
    print(json.dumps(state.describe(state.read()), indent=2))


def _list(options: _Options) -> None:
    described = []
    for path in sorted(_root(options).glob("*/state.json")):
        state = State(_root(options), path.parent.name)
        with contextlib.suppress(LiteShieldError):
            described.append(state.describe(state.read()))
    if options.format == "json":
        print(json.dumps(described))
        return
    for each in described:
        print(each["id"] if options.quiet else f"{each['id']}\t{each['status']}\t{each['pid']}")


def _show_features(_options: _Options) -> None:
    from liteshield.oci.features import features

    print(json.dumps(features(), indent=2))


def _ps(options: _Options) -> None:
    pids = lifecycle.processes(_state(options))
    print(json.dumps(pids) if options.format == "json" else "\n".join(map(str, pids)))


def _kill(options: _Options) -> None:
    lifecycle.kill(_state(options), lifecycle.parse_signal(options.signal), options.all)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print(f"liteshield-oci version {version('liteshield')}\nspec: {SPECIFICATION}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("liteshield-oci", description="Run OCI bundles in LiteShield's sandbox.", allow_abbrev=False)
    parser.add_argument("-v", "--version", action=_Version, nargs=0, help="print the version")
    parser.add_argument("--root", metavar="DIR", help="where the state of containers is kept")
    parser.add_argument("--policies", metavar="DIR", default=POLICIES, help=f"the policies on offer ({POLICIES})")
    parser.add_argument("--log", metavar="FILE", help="also append errors to this file")
    parser.add_argument("--log-format", choices=("text", "json"), default="text")
    parser.add_argument("--systemd-cgroup", action="store_true", help="have systemd make the container's cgroup")
    parser.add_argument("--debug", action="store_true", help=argparse.SUPPRESS)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Callable[[_Options], int | None], purpose: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        added.set_defaults(action=action)
        if name not in ("list", "features"):
            added.add_argument("id", metavar="ID")
        return added

    create = command("create", _create_only, "set a container up, without starting it")
    command("start", lambda options: lifecycle.start(_state(options)), "start a created container")
    run = command("run", _run, "create and start a container, wait for it and delete it")
    execute = command("exec", _exec, "run another command beside a container's")
    command("state", _show_state, "print a container's state as JSON")
    kill = command("kill", _kill, "send a container a signal")
    delete = command("delete", lambda options: lifecycle.delete(_state(options), options.force), "remove a container")
    command("pause", lambda options: lifecycle.pause(_state(options), True), "freeze a container")
    command("resume", lambda options: lifecycle.pause(_state(options), False), "thaw a container")
    update = command(
        "update", lambda options: lifecycle.update(_state(options), _read_json(options.resources)), "change its limits"
    )
    ps = command("ps", _ps, "print the host's IDs of a container's processes")
    listing = command("list", _list, "print the containers")
    command("features", _show_features, "print what this runtime supports as JSON")

    for each in (create, run):
        each.add_argument("-b", "--bundle", metavar="DIR", default=".", help="the folder that holds config.json")
        # The sandbox has a root of its own either way, and reaches no keyring.
        each.add_argument("--no-pivot", "--no-new-keyring", action="store_true", help=argparse.SUPPRESS)
    for each in (create, run, execute):
        each.add_argument("--pid-file", metavar="FILE", help="gets the ID of the process that stands for it")
        each.add_argument("--console-socket", metavar="SOCKET", help="gets the master of its terminal")
        each.add_argument("--preserve-fds", type=int, default=0, help=argparse.SUPPRESS)
    for each in (run, execute):
        each.add_argument("-d", "--detach", action="store_true", help="do not wait for it")
    for each in (ps, listing):
        each.add_argument("-f", "--format", choices=("table", "json"), default="table")
    run.add_argument("--keep", action="store_true", help="do not delete it")
    execute.add_argument("-p", "--process", metavar="FILE", help="its `process`, as in config.json")
    execute.add_argument("-t", "--tty", action="store_true", help="give it a terminal")
    execute.add_argument("-e", "--env", metavar="NAME=VALUE", action="append", default=[])
    execute.add_argument("-u", "--user", metavar="UID[:GID]", default="")
    execute.add_argument("--cwd", metavar="DIR")
    execute.add_argument("command", nargs=argparse.REMAINDER, metavar="CMD")
    kill.add_argument("-a", "--all", action="store_true", help="to the workload's whole process group")
    kill.add_argument("signal", nargs="?", default="TERM", metavar="SIGNAL")
    delete.add_argument("-f", "--force", action="store_true", help="kill it if it runs")
    update.add_argument("-r", "--resources", metavar="FILE", required=True, help="`linux.resources` as JSON, or -")
    listing.add_argument("-q", "--quiet", action="store_true", help="only their IDs")
    return parser
