"""The `host-profile` commands."""

from typing import Annotated

import typer

from liteshield.cli.output import deliver

_HELP = """Print a profile for a host that blocks user namespaces.

\b
Where AppArmor restricts them, as on Ubuntu 24.04:
  liteshield host-profile apparmor | sudo tee /etc/apparmor.d/liteshield
  sudo apparmor_parser -r /etc/apparmor.d/liteshield

\b
For a container, on its host. Without AppArmor, leave out what names it:
  docker run --rm IMAGE liteshield host-profile container-seccomp >liteshield.json
  docker run --rm IMAGE liteshield host-profile container-apparmor | sudo tee /etc/apparmor.d/liteshield-container
  sudo apparmor_parser -r /etc/apparmor.d/liteshield-container
  docker run --user 1000 --security-opt seccomp=liteshield.json --security-opt systempaths=unconfined \\
      --security-opt apparmor=liteshield-container IMAGE liteshield doctor
"""

app = typer.Typer(name="host-profile", help=_HELP, rich_markup_mode=None, add_completion=False)


@app.command()
def apparmor(
    bundles: Annotated[
        list[str] | None, typer.Option("--bundle", metavar="DIR", help="Cover this bundle too. Repeat it for more.")
    ] = None,
) -> None:
    """The AppArmor profile for this installation."""
    from liteshield.host_profiles import launcher_apparmor

    deliver(launcher_apparmor(bundles or ()), None)


@app.command("container-seccomp")
def seccomp_for_container() -> None:
    """The seccomp profile for a container."""
    from liteshield.host_profiles import container_seccomp

    deliver(container_seccomp(), None)


@app.command("container-apparmor")
def apparmor_for_container() -> None:
    """The AppArmor profile for a container."""
    from liteshield.host_profiles import container_apparmor

    deliver(container_apparmor(), None)
