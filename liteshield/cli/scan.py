"""`profile scan`."""

from typing import Annotated

import typer

from liteshield.cli.options import OutputOption
from liteshield.cli.output import counted, deliver, note, output_file


def scan(
    elf: Annotated[str, typer.Argument(metavar="ELF", help="An x86-64 program or shared library.")],
    output: OutputOption = None,
    plugins: Annotated[
        list[str] | None, typer.Option("--library", metavar="FILE", help="A library that it loads as it runs.")
    ] = None,
) -> None:
    """Write a policy from a program's code, without running it."""
    from liteshield.policy.writer import render_policy
    from liteshield.profile.scan import scanner
    from liteshield.profile.scan.policy import scanned_policy, unserved

    output = output_file(output, [elf, *(plugins or ())])
    found = scanner.scan(elf, plugins or ())
    remarks = [f"unresolved: {finding}" for finding in found.unresolved]
    if refused := unserved(found):
        remarks.append(f"left out, as the engine does not serve them: {', '.join(refused)}")
    header = [f"Scanned from {found.files[0]}. Add the files and the network that it needs.", *remarks]
    deliver(render_policy(scanned_policy(found), header), output)
    for line in (f"{len(found.syscalls)} syscalls are reachable in {counted(len(found.files), 'file')}", *remarks):
        note(line)
