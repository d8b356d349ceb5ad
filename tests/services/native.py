"""Starts a unit with no sandbox and no tracer, and is its init: it passes signals on and collects orphans."""

import os
import signal
import subprocess
import sys

from liteshield.profile.record.notes import Notes
from liteshield.profile.record.unit import prepare_unit
from liteshield.system import kernel


def run_unit(unit: str) -> int:
    launch = prepare_unit(unit, (), {}, Notes())
    for source, path, _ in launch.binds:
        script = 'test -e "$2" || install -D /dev/null "$2"; mount --bind "$1" "$2"'
        subprocess.run(["sh", "-ec", script, "sh", source, path], check=True)
    os.umask(int(launch.umask or "022", 8))
    kernel.adopt_orphans()
    assume = launch.account and launch.account.assume
    main = subprocess.Popen(
        launch.command, env=launch.environment, cwd=launch.workdir, preexec_fn=assume, process_group=0
    )
    for request in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(request, lambda number, _: os.kill(main.pid, number))
    while (ended := os.wait())[0] != main.pid:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(run_unit(sys.argv[1]))
