"""The `profile record` command."""

import os
from enum import StrEnum

import click

from liteshield.cli.options import EnumChoice, output_option
from liteshield.cli.output import deliver, deliver_draft, output_file


class TracerChoice(StrEnum):
    AUTO = "auto"
    BCC = "bcc"
    PTRACE = "ptrace"


class SyscallDetail(StrEnum):
    GROUPS = "groups"
    EXACT = "exact"


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="[CMD]...", nargs=-1, help="The workload to start.")
@output_option
@click.option(
    "--tracer",
    type=EnumChoice(TracerChoice),
    default=TracerChoice.AUTO.value,
    help="bcc is fast and needs root; ptrace is slow and does not.",
)
@click.option(
    "--syscalls",
    type=EnumChoice(SyscallDetail),
    default=SyscallDetail.GROUPS.value,
    help="Also allow related calls that cost no host call, or only the calls seen.",
)
@click.option("--env", "-e", "variables", metavar="K[=V]", multiple=True, help="Set a variable, or keep the caller's.")
@click.option("--unit", metavar="NAME", help="Take the command, user, variables and folders from a systemd unit.")
@click.option("--append", is_flag=True, help="Add to the policy in FILE.")
@click.option("--pid", metavar="PID", type=click.IntRange(min=1), help="Record a running process in place of CMD.")
@click.option("--duration", metavar="S", type=float, help="With --pid, stop after this many seconds.")
def record(
    command: tuple[str, ...],
    output: str | None,
    tracer: TracerChoice,
    syscalls: SyscallDetail,
    variables: tuple[str, ...],
    unit: str | None,
    append: bool,
    pid: int | None,
    duration: float | None,
) -> None:
    """Trace a workload into a policy.

    The workload runs unconfined. Exercise it, then press Ctrl-C or let it end.
    """
    if bool(command or unit) == (pid is not None) or (command and not command[0]):
        raise click.BadParameter("give either a command after `--` or --unit, or else --pid", param_hint="CMD")
    if duration is not None and (pid is None or not duration > 0):
        raise click.BadParameter("it takes seconds above 0, and needs --pid", param_hint="--duration")
    output = output_file(output, [word for word in command[:1] if "/" in word])
    if append and output is None:
        raise click.BadParameter("it needs -o FILE", param_hint="--append")

    from liteshield.cli.record_text import ProgressLine, print_notes
    from liteshield.launcher_exec import caller_environment
    from liteshield.profile.record.launch import Launch, stated_variables
    from liteshield.profile.record.notes import Notes
    from liteshield.profile.record.output import check_output, render_recording
    from liteshield.profile.record.recorder import Recorder
    from liteshield.profile.record.unit import prepare_unit

    earlier = check_output(output, append) if output else None
    notes, progress = Notes(), ProgressLine(attached=pid is not None)
    recorder = Recorder(tracer, syscalls is SyscallDetail.EXACT, notes, progress.show, earlier)
    caller = {os.fsdecode(name): os.fsdecode(value) for name, value in caller_environment().items()}
    stated = stated_variables(variables, caller)
    try:
        if pid is not None:
            recording = recorder.record_process(pid, duration, stated)
        else:
            launch = prepare_unit(unit, command, stated, notes) if unit else Launch(command, caller, os.getcwd())
            recording = recorder.record_command(launch.with_variables(stated), keeps_stdout=output is not None)
    finally:
        progress.clear()
    text = render_recording(recording, output if append else None, notes)
    print_notes(notes)
    if append:
        deliver(text, output)
    else:
        deliver_draft(text, output, "; to add to a policy, record with --append")
    progress.conclude(recording.summary, output)
