"""Wraps a command that leaves a daemon behind, since a sandbox ends with its command.

The shell stays for as long as the daemon does, and passes signals on to it. Those that come while the daemon is
starting are kept until its PID is known.
"""

import shlex
from collections.abc import Sequence

_START = 'early=; for name in HUP USR1 USR2 INT QUIT TERM; do trap "early=\\$early\\ $name" $name; done; "$@" || exit'
_READ_PID_FILE = (
    'file={file}; for try in $(seq 300); do [ -s "$file" ] && read pid <"$file"; '
    'kill -0 "$pid" 2>/dev/null && break; sleep .1; done'
)
# The shell's parent adopts orphans, both in a recording and in a sandbox. The pause lets a double fork finish.
_FIND_ORPHAN = (
    'sleep .5; pid=$(grep -ls "^PPid:.$PPID\\$" /proc/[0-9]*/status | cut -d/ -f3 | grep -vx $$ | sort -n | tail -1)'
)
_STAY = (
    'for name in HUP USR1 USR2; do trap "kill -$name $pid" $name; done; '
    'for name in INT QUIT TERM; do trap "status=0; kill -$name $pid" $name; done; '
    "status=1; for name in $early; do kill -$name $$; done; "
    'while kill -0 "$pid" 2>/dev/null; do sleep 1 & wait $!; done; wait; exit $status'
)


def staying_with_daemon(command: Sequence[str], pid_file: str | None) -> list[str]:
    find = _READ_PID_FILE.format(file=shlex.quote(pid_file)) if pid_file else _FIND_ORPHAN
    return ["/bin/sh", "-c", "; ".join((_START, find, _STAY)), "sh", *command]
