"""The `profile record` command."""

import os
from enum import StrEnum
from typing import Annotated

import typer

from liteshield.cli.options import OutputOption
from liteshield.cli.output import deliver, output_file


class TracerChoice(StrEnum):
    AUTO = "auto"
    BCC = "bcc"
    PTRACE = "ptrace"


class SyscallDetail(StrEnum):
    GROUPS = "groups"
    EXACT = "exact"


def record(
    command: Annotated[list[str] | None, typer.Argument(metavar="CMD", help="The workload to start.")] = None,
    output: OutputOption = None,
    tracer: Annotated[
        TracerChoice, typer.Option("--tracer", help="bcc is fast and needs root; ptrace is slow and does not.")
    ] = TracerChoice.AUTO,
    syscalls: Annotated[
        SyscallDetail, typer.Option("--syscalls", help="Allow the groups of the calls seen, or only those calls.")
    ] = SyscallDetail.GROUPS,
    append: Annotated[bool, typer.Option("--append", help="Add to the policy in FILE.")] = False,
    pid: Annotated[
        int | None, typer.Option("--pid", metavar="PID", min=1, help="Record a running process in place of CMD.")
    ] = None,
    duration: Annotated[
        float | None, typer.Option("--duration", metavar="S", help="With --pid, stop after this many seconds.")
    ] = None,
) -> None:
    """Trace a workload into a policy.

    The workload runs unconfined. Exercise it, then press Ctrl-C or let it end.
    """
    if bool(command) == (pid is not None) or (command and not command[0]):
        raise typer.BadParameter("give either a command after `--`, or --pid", param_hint="CMD")
    if duration is not None and (pid is None or not duration > 0):
        raise typer.BadParameter("it takes seconds above 0, and needs --pid", param_hint="--duration")
    output = output_file(output, [word for word in (command or ())[:1] if "/" in word])
    if append and output is None:
        raise typer.BadParameter("it needs -o FILE", param_hint="--append")

    from liteshield.cli.record_text import ProgressLine, print_notes
    from liteshield.launcher_exec import caller_environment
    from liteshield.profile.record.notes import Notes
    from liteshield.profile.record.output import check_output, render_recording
    from liteshield.profile.record.recorder import Recorder

    earlier = check_output(output, append) if output else None
    notes, progress = Notes(), ProgressLine(attached=pid is not None)
    recorder = Recorder(tracer, syscalls is SyscallDetail.EXACT, notes, progress.show, earlier)
    try:
        if pid is None:
            environment = {os.fsdecode(name): os.fsdecode(value) for name, value in caller_environment().items()}
            recording = recorder.record_command(command or (), environment, keeps_stdout=output is not None)
        else:
            recording = recorder.record_process(pid, duration)
    finally:
        progress.clear()
    text = render_recording(recording, output if append else None, notes)
    print_notes(notes)
    deliver(text, output)
    progress.conclude(recording.summary, output)
