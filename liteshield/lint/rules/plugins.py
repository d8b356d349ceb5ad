"""Plugins that undo part of what the sandbox is for."""

import os
from collections.abc import Iterator

from liteshield.compiler.plugins import further_calls
from liteshield.lint.rule import Problem, Subject, rule

_RISKY = {
    "ioctl": "reaches the code of every file system in its source",
    **dict.fromkeys(("splice", "vmsplice", "tee"), "has a record of kernel bugs"),
    **dict.fromkeys(("chmod", "fchmod", "fchmodat", "fchmodat2"), "can make the host's files set-user-ID"),
}


@rule("risky-plugin-call", "warning", "A plugin declares a host call that the sandbox otherwise keeps from the kernel")
def risky_plugin_call(subject: Subject) -> Iterator[Problem]:
    """Those are `ioctl`, `splice`, `vmsplice`, `tee` and the forms of `chmod`."""
    for plugin in subject.plan.plugins:
        for call in (call for call in further_calls(plugin) if call in _RISKY):
            message = f"the plugin at {plugin.path} declares {call}, which {_RISKY[call]}"
            yield Problem(message, "remove it from host_calls if the plugin can do without", plugin.origin)


@rule("replaceable-plugin", "error", "A plugin's program is under a writable mount")
def replaceable_plugin(subject: Subject) -> Iterator[Problem]:
    for plugin in subject.plan.plugins:
        for mount in (mount for mount in subject.plan.mounts if mount.writes_host):
            source = os.path.realpath(mount.data)
            folder, name = os.path.split(plugin.program)
            for program in {os.path.realpath(plugin.program), os.path.join(os.path.realpath(folder), name)}:
                if subject.tree.exposes(mount, source, program):
                    message = f"the plugin {program} can be replaced through {mount.path}, and the next launch runs it"
                    yield Problem(message, "keep the program outside the writable mounts", plugin.origin)
