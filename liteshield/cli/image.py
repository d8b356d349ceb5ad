"""The `image` commands."""

import time
from typing import TYPE_CHECKING

import click

from liteshield.cli.options import Format, Group, format_option
from liteshield.cli.output import counted, note, print_json, write_output
from liteshield.errors import printable

if TYPE_CHECKING:
    from liteshield.images.eviction import Entry

app = Group("image", help="Fetch images, and look after their cache.")


@app.command()
@click.argument("name", metavar="REF", help="An image in a registry, such as debian:12.")
def pull(name: str) -> None:
    """Fetch an image with skopeo, also if the cache has one by that name."""
    from liteshield.images.eviction import make_room, size_limit
    from liteshield.images.registry import fetch_image
    from liteshield.images.sources import parse_reference

    reference, limit = parse_reference(name), size_limit()
    fetch_image(reference, lambda: note(f"fetching {reference}"), again=True)
    make_room(limit)


@app.command("list")
@format_option
def list_images(output_format: Format) -> None:
    """List what the cache holds, the most recently used first."""
    from liteshield.images.eviction import entries

    if output_format is Format.JSON:
        print_json([_as_data(entry) for entry in entries()])
    else:
        write_output("".join(map(_as_line, entries())))


@app.command("prune")
@click.option("--keep", metavar="SIZE", help="Keep this much of what was used last, as in 5G.")
def prune_images(keep: str | None) -> None:
    """Remove the images that no sandbox is using."""
    from liteshield.images.eviction import entries, prune
    from liteshield.policy.values import parse_size

    try:
        limit = 0 if keep in (None, "0") else parse_size(keep or "")
    except ValueError as error:
        raise click.BadParameter(f"{error.args[0]}; write it as in 5G", param_hint="--keep") from None
    removed, left = prune(limit), entries()
    note(f"removed {_summary(removed)}; {_summary(left)} left, {sum(each.is_in_use for each in left)} in use")


def _summary(entries: "list[Entry]") -> str:
    return f"{counted(len(entries), 'entry', 'entries')} ({_megabytes(sum(each.size for each in entries))})"


def _megabytes(size: int) -> str:
    return f"{size / (1 << 20):,.1f} MiB"


def _form(entry: "Entry") -> str:
    return "unpacked" if entry.is_unpacked else "fetched"


def _as_data(entry: "Entry") -> dict[str, object]:
    used = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(entry.used))
    return {"image": entry.image, "form": _form(entry), "bytes": entry.size, "used": used, "in_use": entry.is_in_use}


def _as_line(entry: "Entry") -> str:
    used = "in use" if entry.is_in_use else time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.used))
    return f"{_form(entry):<9}{_megabytes(entry.size):>13}  {used:<16}  {printable(entry.image or entry.name[:12])}\n"
