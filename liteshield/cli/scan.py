"""`profile scan`."""

import sys
from typing import Annotated

import typer

from liteshield.cli.output import deliver, output_file


def scan(
    elf: Annotated[str, typer.Argument(metavar="ELF", help="An x86-64 program or shared library.")],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="The policy; standard output by default.")
    ] = None,
    plugins: Annotated[
        list[str] | None, typer.Option("--library", metavar="FILE", help="A library that it loads as it runs.")
    ] = None,
) -> None:
    """Write a policy from a program's code, without running it."""
    from liteshield.errors import printable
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
    files = "1 file" if len(found.files) == 1 else f"{len(found.files)} files"
    for line in (f"{len(found.syscalls)} syscalls are reachable in {files}", *remarks):
        print(f"liteshield: {printable(line)}", file=sys.stderr)
