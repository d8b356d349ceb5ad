"""The `host-profile` commands."""

import click

from liteshield.cli.options import Group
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

app = Group("host-profile", help=_HELP)


@app.command()
@click.option("--bundle", "bundles", metavar="DIR", multiple=True, help="Cover this bundle too.")
def apparmor(bundles: tuple[str, ...]) -> None:
    """The AppArmor profile for this installation."""
    from liteshield.host_profiles import launcher_apparmor

    deliver(launcher_apparmor(bundles), None)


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
