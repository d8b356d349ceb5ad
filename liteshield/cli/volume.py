"""The `volume` commands."""

import sys

import click

from liteshield.cli.options import Group

app = Group("volume", help="Make, check and export ext2 images.")

_image_argument = click.argument("image", metavar="IMG", help="The image's file.")


@app.command()
@_image_argument
@click.option("--size", metavar="N", required=True, help="Its size, as in 1G. The file is sparse.")
@click.option("--from", "contents", metavar="DIR", help="Copy this folder's files in.")
def create(image: str, size: str, contents: str | None) -> None:
    """Make an image for a mount of type ext2."""
    from liteshield.policy.values import parse_size
    from liteshield.volumes import create_volume

    try:
        amount = parse_size(size)
    except ValueError as error:
        raise click.BadParameter(f"{error.args[0]}; write it as in 64M or 1G", param_hint="--size") from None
    create_volume(image, amount, contents)


@app.command()
@_image_argument
@click.option("--repair", is_flag=True, help="Accept every repair that e2fsck offers.")
def check(image: str, repair: bool) -> None:
    """Check an image, and recover it if it was left unclean. Exits with 1 if it is corrupt."""
    from liteshield.errors import LiteShieldError, printable
    from liteshield.volumes import check_volume

    verdict = check_volume(image, repair)
    if not verdict.is_sound:
        print(verdict.report, end="", flush=True)
        hint = "restore it from a backup" if repair else "keep a copy, and then run this again with --repair"
        raise LiteShieldError(f"the volume {image} is corrupt", hint)
    if repair:
        print(verdict.report, end="", file=sys.stderr)
    print(f"{printable(image)}: clean")


@app.command()
@_image_argument
@click.argument("folder", metavar="DIR", help="A new or empty folder.")
def export(image: str, folder: str) -> None:
    """Copy an image's files to the host. They become the caller's, without set-ID bits."""
    from liteshield.volumes import export_volume

    export_volume(image, folder)
