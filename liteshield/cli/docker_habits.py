"""Answers a command line that was written for Docker with what to write here.

Such a line is never taken for what it would mean to Docker, because the defaults differ. It fails, with the counterpart
as its hint.
"""

import os
import re
from collections.abc import Sequence

import click

from liteshield.errors import LiteShieldError, quoted

_STARTING = ("run", "exec", "compose run", "compose exec")
_JOINING = ("exec", "compose run", "compose exec")
# Each has the commands, Docker's flags for them, and the hint.
_FLAGS = (
    (_STARTING, "-i -t -T --interactive --tty", "leave -it out: a command always gets your input and your terminal"),
    (("run", "compose run"), "--rm", "leave it out: nothing is left of a sandbox once it has ended"),
    (("run",), "--network --net", "a sandbox has its own network: open it with --allow HOST:PORT and --publish"),
    (("run",), "--add-host", "the host's loopback is host.liteshield.internal, with --allow host:PORT"),
    (("run",), "-P --publish-all", "name each port, as in --publish 0:80"),
    (("run",), "-u", "write --user"),
    (("run",), "-m", "write --memory"),
    (("run",), "--pids-limit", "write --pids"),
    (("run",), "--mount", "write -v SRC:DST, with :rw to make it writable"),
    (("run",), "--restart", "make it a workload of a composition, which has `restart`"),
    (_JOINING, "-u --user", "a command runs as the sandbox's own user, so change `user` there"),
    (("compose up",), "--build", "LiteShield builds no images: `docker save` each to its mount's `source`"),
    (("compose down",), "-v --volumes", "an imported volume is a folder in liteshield.volumes: delete it after `down`"),
)
_PORTS = r"(?:(?:[0-9.]+|\[[0-9a-fA-F:]+\]):)?[0-9]+:[0-9]+(?:/(?:tcp|udp))?"
_VOLUME_NAME = r"[A-Za-z0-9][\w-]*"


def answer_usage(error: click.UsageError, command_path: str) -> LiteShieldError | None:
    """None unless the mistake is a habit from Docker."""
    command = command_path.partition(" ")[2]
    if isinstance(error, click.NoSuchOption):
        for commands, flags, hint in _FLAGS:
            if command in commands and error.option_name in flags.split():
                return LiteShieldError(f"`{command}` has no option {error.option_name}", hint)
    elif command in ("compose up", "compose down") and "extra argument" in error.message:
        counterpart = "start" if command == "compose up" else "stop"
        hint = f"while the composition is up, `compose {counterpart} NAME` acts on one workload"
        return LiteShieldError(f"`{command}` takes no names: it acts on all workloads", hint)
    return None


def check_run(policies: Sequence[str], image: str | None, mounts: Sequence[str]) -> None:
    """These flags exist here too, with another meaning. Raises `LiteShieldError`."""
    for policy in policies:
        if re.fullmatch(_PORTS, policy) and not os.path.lexists(policy):
            raise LiteShieldError(f"-p names a policy, and {quoted(policy)} is none", f"write --publish {policy}")
    for source, colon, rest in (mount.partition(":") for mount in mounts):
        if image is not None and colon and re.fullmatch(_VOLUME_NAME, source) and not os.path.lexists(source):
            hint = f"make a folder with `mkdir {source}`, and write -v ./{source}:{rest.partition(':')[0]}:rw"
            raise LiteShieldError(f"-v takes no named volumes, and there is no folder {quoted(source)}", hint)
