"""The keywords of a sandbox, which are the flags of `liteshield run`, and the plans that they have led to."""

import collections
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict

from liteshield.compiler.plan import Plan
from liteshield.launch import encode_launch
from liteshield.manager.commands.link import obstacle
from liteshield.running.options import RunOptions
from liteshield.running.preparation import prepared
from liteshield.system import host_facts

Path = str | os.PathLike[str]

_MOST_KEPT = 32
_REPEATED = ("policies", "mounts", "hide", "env", "env_files", "publish", "allow", "ceilings")


class Options(TypedDict, total=False):
    command: Sequence[str]
    """It replaces the policy's. Without either, the sandbox waits until it is closed."""
    engine: str
    image: Path
    entrypoint: str
    mounts: Sequence[str]
    hide: Sequence[str]
    env: Mapping[str, str] | Sequence[str]
    env_files: Sequence[Path]
    workdir: str
    user: str
    publish: Sequence[str]
    allow: Sequence[str]
    memory: str | int
    cpus: str | float
    pids: int
    timeout: str | float
    """For the whole sandbox."""
    ceilings: Sequence[Path]
    audit: bool
    events: Path
    report: Path
    host_user: str
    changes: Path
    resume: bool


class Launch(NamedTuple):
    plan: Plan
    encoded: bytes
    environment: Mapping[bytes, bytes]


_kept: collections.OrderedDict[object, tuple[Launch, tuple[host_facts.Fact, ...]]] = collections.OrderedDict()
_lock = threading.Lock()


def run_options(policy: Path | Sequence[Path], options: Options) -> RunOptions:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"a sandbox has no keyword {min(unknown)!r}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if isinstance(given.get("command"), str):
        raise TypeError('command is a list of words, as in ["sh", "-c", "..."]')
    if isinstance(variables := given.get("env"), Mapping):
        given["env"] = [f"{name}={value}" for name, value in variables.items()]
    for name, value in (given := given | {"policies": policy}).items():
        if name in (*_REPEATED, "command"):
            given[name] = tuple(map(os.fspath, [value] if isinstance(value, str | os.PathLike) else value))
        elif isinstance(value, os.PathLike):
            given[name] = os.fspath(value)
    return RunOptions(**given)


@contextmanager
def launch_for(options: RunOptions) -> Iterator[Launch]:
    """As `prepared`. Compiling takes longer than a start does, so a plan is kept while its facts hold."""
    environment = dict(os.environb)
    key = options, os.getcwd(), os.geteuid(), frozenset(environment.items())
    with _lock:
        known = _kept.get(key)
    if known and host_facts.still_hold(known[1]):
        yield known[0]
        return
    with prepared(options, environment) as (plan, policy, _, facts):
        if not policy.command:
            plan = replace(plan, command=())  # An image's own is often a shell, which would end at once.
        if error := obstacle(plan):
            raise error
        launch = Launch(plan, encode_launch(plan, options.events), environment)
        if facts is not None and options.host_user is None:
            with _lock:
                _kept[key] = launch, facts
                if len(_kept) > _MOST_KEPT:
                    _kept.popitem(last=False)
        yield launch
