"""A command or an interpreter that the mounts do not show.

The machine that lints may lack the program, so a file that is missing from a host mount is no finding.
"""

import functools
import os
from collections.abc import Iterator

from liteshield.compiler.lookup import Lookup, find_program
from liteshield.lint.rule import Problem, Subject, rule
from liteshield.policy.command import program_of
from liteshield.policy.composition_models import WorkloadPolicy
from liteshield.profile.interpreters import interpreter_of

_MAX_INTERPRETERS = 5


@rule("command-not-mounted", "error", "The command is outside the mounts")
def command_not_mounted(subject: Subject) -> Iterator[Problem]:
    """A file that is only missing from a host mount is no finding, since CI may lack the program."""
    if subject.plan.command and (outside := _find(subject, program_of(subject.plan.command)).outside):
        yield _problem(subject, f"the command {subject.plan.command[0]}", outside)
    check = subject.layer.policy.healthcheck if isinstance(subject.layer.policy, WorkloadPolicy) else None
    if check and check.command and (outside := _find(subject, program_of(check.command)).outside):
        problem = _problem(subject, f"the health check's command {check.command[0]}", outside)
        yield problem._replace(origin=subject.layer.origin("healthcheck", "command"))


@rule("interpreter-not-mounted", "error", "The command's #! interpreter or ELF loader is outside the mounts")
def interpreter_not_mounted(subject: Subject) -> Iterator[Problem]:
    pending = [program_of(subject.plan.command)] if subject.plan.command else []
    for _ in range(_MAX_INTERPRETERS):
        if not pending:
            return
        program = pending.pop()
        source = _find(subject, program).source
        for interpreter in _interpreters(source) if source else ():
            if outside := _find(subject, interpreter).outside:
                yield _problem(subject, f"{interpreter}, the interpreter of {program},", outside)
                return
            pending.append(interpreter)


def _problem(subject: Subject, what: str, outside: str) -> Problem:
    hint = "add `extends: [base]`, or mount its folder and put that in PATH"
    if "/" in outside:
        hint = f"mount {outside} or its folder with type: host"
    return Problem(f"{what} is outside the mounts", hint, subject.policy.command_origin)


def _find(subject: Subject, program: str) -> Lookup:
    return find_program(subject.plan, subject.tree, program)


def _interpreters(source: str) -> tuple[str, ...]:
    try:
        words = _read_interpreter(source, os.stat(source).st_ctime_ns)
    except OSError:
        return ()
    if words and os.path.basename(words[0]) == "env":
        named = [word for word in words[1:] if word != "-S" and "=" not in word][:1]
        return (words[0], *(word for word in named if not word.startswith("-")))
    return tuple(words[:1])


@functools.lru_cache(maxsize=256)
def _read_interpreter(source: str, _changed: int) -> list[str]:
    return interpreter_of(source)
