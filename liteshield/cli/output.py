"""Standard output, and what `-o` means to the `profile` commands."""

import contextlib
import io
import os
import sys
from collections.abc import Iterable

import click

from liteshield.errors import printable

_STANDARD_OUTPUT = ("-", "/dev/stdout")


def output_file(output: str | None, inputs: Iterable[str] = ()) -> str | None:
    """The file that `-o` names, or None for standard output. It may not be one of `inputs`."""
    if output == "":
        raise click.BadParameter("it is empty", param_hint="-o")
    if output is None or output in _STANDARD_OUTPUT:
        return None
    if is_one_of(output, inputs):
        raise click.BadParameter("it would replace an input; name another file", param_hint="-o")
    return output


def is_one_of(file: str, paths: Iterable[str]) -> bool:
    return os.path.isfile(file) and any(os.path.realpath(file) == os.path.realpath(each) for each in paths)


def deliver(text: str, file: str | None) -> None:
    from liteshield.policy.writer import write_file

    if file is None:
        sys.stdout.buffer.write(text.encode())
    else:
        write_file(file, text)


def deliver_draft(text: str, file: str | None, advice: str = "") -> None:
    """For a policy or a composition that was made without reading `file`, in which a person may have put work."""
    from liteshield.policy.writer import write_file

    if file is None:
        deliver(text, None)
    elif kept := write_file(file, text, keeps_earlier=True):
        shown = kept if os.path.isabs(file) else os.path.relpath(kept)
        with contextlib.suppress(OSError):  # The terminal may have been closed during a recording.
            note(f"note: {file} is replaced, and the earlier one is kept as {shown}{advice}")


def write_output(text: str) -> None:
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
    sys.stdout.buffer.flush()


def print_json(data: object) -> None:
    import json

    print(json.dumps(data, indent=2))


def note(text: str) -> None:
    if sys.stderr:  # Otherwise `print` would write to standard output.
        print(f"liteshield: {printable(text)}", file=sys.stderr)


def harmless(line: str) -> str:
    """As `printable`, but tabs stay."""
    return "\t".join(map(printable, line.split("\t")))


def counted(number: int, one: str, several: str = "") -> str:
    return f"{number:,} {one if number == 1 else several or one + 's'}"


def escape_what_the_locale_lacks() -> None:
    """For a command that prints a policy's text, which may have any letter."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
