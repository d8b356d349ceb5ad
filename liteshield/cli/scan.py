"""`profile scan`."""

import click

from liteshield.cli.options import output_option
from liteshield.cli.output import counted, deliver_draft, note, output_file


@click.command()
@click.argument("elf", metavar="ELF", help="An x86-64 program or shared library.")
@output_option
@click.option("--library", "plugins", metavar="FILE", multiple=True, help="A library that it loads as it runs.")
def scan(elf: str, output: str | None, plugins: tuple[str, ...]) -> None:
    """Write a policy from a program's code, without running it."""
    from liteshield.policy.writer import render_policy
    from liteshield.profile.scan import scanner
    from liteshield.profile.scan.policy import scanned_policy, unserved

    output = output_file(output, [elf, *plugins])
    found = scanner.scan(elf, plugins)
    remarks = [f"unresolved: {finding}" for finding in found.unresolved]
    if refused := unserved(found):
        remarks.append(f"left out, as the engine does not serve them: {', '.join(refused)}")
    header = [f"Scanned from {found.files[0]}. Add the files and the network that it needs.", *remarks]
    deliver_draft(render_policy(scanned_policy(found), header), output)
    for line in (f"{len(found.syscalls)} syscalls are reachable in {counted(len(found.files), 'file')}", *remarks):
        note(line)
